#include "worker/admission.h"

#include <string.h>

#include "base/clock.h"
#include "proto/job_request.h"

#define VOUCHED_US (10 * SECOND_US)

static bool user_signed(const struct admission *admission, struct arena *arena,
                        const Assignment *assignment, struct identity *user, struct error *error)
{
    if (!certificate_verify(arena, assignment->user, user, error))
        return false;
    if (!blob_equal(user->site->key, admission->worker->identity.site->key))
        return FAIL(error, "its user is of a site that this node does not trust");
    if (user->holder->invitation || user->holder->role == ROLE__ROLE_WORKER)
        return FAIL(error, "its certificate is not a user's");
    if (!signed_holds(assignment->request, user->holder->key.data, PURPOSE_REQUEST))
        return FAIL(error, "it does not carry its user's signature");
    return true;
}

static struct hash credentials_id(struct arena *arena, const Assignment *assignment)
{
    Assignment credentials = ASSIGNMENT__INIT;

    credentials.user = assignment->user;
    credentials.request = assignment->request;
    return hash_of("gpool credentials", codec_pack(arena, &credentials));
}

static Ending vouch(struct admission *admission, struct arena *arena, const Assignment *assignment,
                    struct admitted *out, struct error *error)
{
    struct hash id = credentials_id(arena, assignment);
    struct vouched *entry = &admission->cache[id.bytes[0] % ADMISSION_CACHE_SIZE];
    struct identity user;

    if (clock_steady_us() >= entry->until_us || memcmp(&entry->id, &id, sizeof(id)) != 0) {
        arena_free(&entry->arena);
        entry->until_us = 0;
        if (!user_signed(admission, arena, assignment, &user, error))
            return ENDING__ENDING_LAUNCH_FAILED;
        if (!accounts_map(&entry->arena, &admission->rules, user.holder,
                          admission->worker->identity.holder->name, &entry->account, error))
            return ENDING__ENDING_UNMAPPED;
        entry->user = arena_strdup(&entry->arena, user.holder->name);
        entry->id = id;
        entry->until_us = clock_steady_us() + VOUCHED_US;
    }
    out->user = entry->user;
    out->account = &entry->account;
    return ENDING__ENDING_NONE;
}

static bool content_holds(const struct member *worker, struct arena *arena,
                          const Assignment *assignment, struct admitted *out, struct error *error)
{
    const JobRequest *request = request_unpack(
        arena, assignment->request, worker->membership->grid->broker_key, assignment->context, error);

    if (!request)
        return false;

    bool in_batch = request->spec_count > 1;

    if (!merkle_holds(request->spec_root, request->spec_count, in_batch ? assignment->position : 0,
                      assignment->spec, assignment->proof))
        return FAIL(error, "it is not the job that its user signed");
    out->spec = spec_unpack(arena, assignment->spec, error);
    out->context = out->spec ? context_unpack(arena, assignment->context, error) : NULL;
    if (!out->context)
        return false;
    if (in_batch ? out->spec->n_array > 0 : assignment->position >= spec_task_count(out->spec))
        return FAIL(error, "it is not among the tasks that its user signed");
    if (!spec_allows_site(out->spec, worker->identity.site->name))
        return FAIL(error, "its user did not allow this site");
    return true;
}

Ending admission_check(struct admission *admission, struct arena *arena, const Assignment *assignment,
                       struct admitted *out, struct error *error)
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
