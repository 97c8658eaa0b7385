#include "worker/admission.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "proto/job_request.h"

#define VOUCHED_US (10 * SECOND_US)

static bool is_trusted_user(const struct member *worker, struct arena *arena,
                            const Certificate *certificate, struct identity *user,
                            struct error *error)
{
    if (!certificate_verify(arena, certificate, user, error))
        return false;
    if (!blob_equal(user->site->key, worker->identity.site->key))
        return FAIL(error, "its user is of a site that this node does not trust");
    if (user->holder->invitation || user->holder->role == ROLE__ROLE_WORKER)
        return FAIL(error, "its certificate is not a user's");
    return true;
}

static bool hash_equal(struct hash a, struct hash b)
{
    return memcmp(a.bytes, b.bytes, HASH_BYTES) == 0;
}

static Ending renew(const struct admission *admission, struct vouched *entry,
                    const Certificate *certificate, struct error *error)
{
    struct identity user;

    arena_free(&entry->arena);
    *entry = (struct vouched){0};
    if (!is_trusted_user(admission->worker, &entry->arena, certificate, &user, error))
        return ENDING__ENDING_LAUNCH_FAILED;
    if (!accounts_map(&entry->arena, &admission->rules, user.holder,
                      admission->worker->identity.holder->name, &entry->account, error))
        return ENDING__ENDING_UNMAPPED;
    entry->user = user.holder;
    entry->until_us = clock_steady_us() + VOUCHED_US;
    return ENDING__ENDING_NONE;
}

static Ending vouch(struct admission *admission, struct arena *arena, const Assignment *assignment,
                    struct admitted *out, struct error *error)
{
    if (!assignment->user || !assignment->request) {
        error_set(error, "it lacks its user's certificate or signature");
        return ENDING__ENDING_LAUNCH_FAILED;
    }

    struct hash certificate = hash_of("gpool certificate", codec_pack(arena, assignment->user));
    struct hash request = request_id(assignment->request);
    struct vouched *entry = &admission->cache[certificate.bytes[0] % ADMISSION_CACHE_SIZE];

    if (clock_steady_us() >= entry->until_us || !hash_equal(entry->certificate, certificate)) {
        Ending refusal = renew(admission, entry, assignment->user, error);

        if (refusal)
            return refusal;
        entry->certificate = certificate;
    }
    if (!hash_equal(entry->last_request, request) &&
        !signed_holds(assignment->request, entry->user->key.data, PURPOSE_REQUEST)) {
        error_set(error, "it does not carry its user's signature");
        return ENDING__ENDING_LAUNCH_FAILED;
    }
    entry->last_request = request;
    out->user = entry->user;
    out->account = &entry->account;
    return ENDING__ENDING_NONE;
}

static bool content_holds(const struct member *worker, struct arena *arena,
                          const Assignment *assignment, struct admitted *out, struct error *error)
{
    const JobRequest *request =
        request_unpack(arena, assignment->request, worker->membership->grid->broker_key,
                       assignment->context, error);

    if (!request)
        return false;

    bool in_batch = out->in_batch = request->spec_count > 1;

    if (!merkle_holds(request->spec_root, request->spec_count, in_batch ? assignment->position : 0,
                      assignment->spec, assignment->proof))
        return FAIL(error, "it is not the job that its user signed");
    out->spec = spec_unpack(arena, assignment->spec, error);
    out->context = out->spec ? context_unpack(arena, assignment->context, error) : NULL;
    if (!out->context)
        return false;
    if (in_batch ? out->spec->n_array > 0 : assignment->position >= spec_task_count(out->spec))
        return FAIL(error, "it is not among the tasks that its user signed");
    if (assignment->cpus > NODE_MOST_CPUS || assignment->n_gpu_uuids > NODE_MOST_GPUS ||
        assignment->mem_mib > SIZE_MAX_MIB)
        return FAIL(error, "what it was given is out of range");
    if (!spec_allows_site(out->spec, worker->identity.site->name))
        return FAIL(error, "its user did not allow this site");
    return true;
}

Ending admission_check(struct admission *admission, struct arena *arena,
                       const Assignment *assignment, struct admitted *out, struct error *error)
{
    Ending refusal = vouch(admission, arena, assignment, out, error);

    if (!refusal && !content_holds(admission->worker, arena, assignment, out, error))
        refusal = ENDING__ENDING_LAUNCH_FAILED;
    if (refusal == ENDING__ENDING_LAUNCH_FAILED)
        error_set(error, "node %s refused the job: %s", admission->worker->identity.holder->name,
                  error->text);
    return refusal;
}

void admission_free(struct admission *admission)
{
    for (size_t i = 0; i < ADMISSION_CACHE_SIZE; i++)
        arena_free(&admission->cache[i].arena);
}
