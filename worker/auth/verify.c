#include "worker/auth/verify.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "proto/auth/sealed_job.h"
#include "proto/model/job_spec.h"
#include "proto/model/loan.h"

#define VERIFIED_USER_US (10 * SECOND_US)
/* The broker applies a loan's hours by its own clock, which may differ from this machine's. */
#define CLOCK_SLACK_US (300 * SECOND_US)

static bool is_trusted_user(const struct verifier *verifier, struct arena *arena,
                            const Certificate *certificate, struct grid_user *user,
                            struct error *error)
{
    const struct identity *identity = &user->identity;

    if (!certificate_verify(arena, certificate, &user->identity, error))
        return false;
    if (!identity_is_person(identity))
        return FAIL(error, "its certificate is not a user's");
    user->is_remote = !blob_equal(identity->site->key, verifier->worker->identity.site->key);
    if (!user->is_remote)
        return (!kept_site_policy_revokes(&verifier->site_policy, identity->holder->key) &&
                !kept_site_policy_revokes(&verifier->site_policy, identity->issuer->key)) ||
               FAIL(error, "its user's key was revoked");

    const Loan *loan = site_policy_loan(verifier->site_policy.terms, identity->site->name);

    if (!loan || !blob_equal(loan->site_key, identity->site->key))
        return FAIL(error, "its user is of a site that this node does not trust");
    return (loan_covers_user(loan, identity->holder->name) &&
            loan_covers_node(loan, verifier->worker->identity.holder->name) &&
            (loan->with_local || !identity->is_local)) ||
           FAIL(error, "this node is not lent to its user");
}

static bool hash_equal(struct hash a, struct hash b)
{
    return memcmp(a.bytes, b.bytes, HASH_BYTES) == 0;
}

static EndReason refresh_entry(struct verifier *verifier, struct verified_user *entry,
                               const Certificate *certificate, struct error *error)
{
    arena_free(&entry->arena);
    arena_free(&entry->last.arena);
    *entry = (struct verified_user){0};
    /* The loan may have ended while the job was on its way, and another node may still take it. */
    if (!is_trusted_user(verifier, &entry->arena, certificate, &entry->user, error))
        return entry->user.is_remote ? END_REASON__END_REASON_NOT_LENT
                                     : END_REASON__END_REASON_LAUNCH_FAILED;
    account_map_refresh(&verifier->rules.map);
    if (!accounts_map(&entry->arena, &verifier->rules, &entry->user,
                      verifier->worker->identity.holder->name, &entry->account, error))
        return END_REASON__END_REASON_UNMAPPED;

    JobCredential *credential =
        delegation_issue(&entry->arena, verifier->worker, certificate, entry->user.identity.holder);

    entry->pair_keys = credential->keyring;
    entry->credential = codec_pack(&entry->arena, credential);
    entry->until_us = clock_steady_us() + VERIFIED_USER_US;
    return END_REASON__END_REASON_NONE;
}

/*
 * Returns the key that may sign for the user: their own, or one that a worker of this site has
 * delegated to their job. Returns NULL if the delegation is invalid or revoked.
 */
static const uint8_t *find_signing_key(const struct verifier *verifier, struct arena *arena,
                                       const Claim *user, const DelegatedKey *delegated_key,
                                       struct error *error)
{
    const struct member *self = verifier->worker;
    struct identity worker;
    const uint8_t *key = delegation_signing_key(
        arena, delegated_key,
        (struct signing){user->key, self->membership->grid->broker_key, self->identity.site->key},
        &worker, error);

    if (!key || !delegated_key ||
        (!kept_site_policy_revokes(&verifier->site_policy, worker.holder->key) &&
         !kept_site_policy_revokes(&verifier->site_policy, worker.issuer->key)))
        return key;
    error_set(error, "it was submitted from node %s, which was revoked", worker.holder->name);
    return NULL;
}

static bool is_signed(const struct verifier *verifier, struct arena *arena, const Claim *user,
                      const Assignment *assignment, struct error *error)
{
    const uint8_t *key = find_signing_key(verifier, arena, user, assignment->delegated_key, error);

    return key && (signed_verify(assignment->request, key, PURPOSE_REQUEST) ||
                   FAIL(error, "it does not carry its user's signature"));
}

/* Returns an empty blob unless the assignment has a validly signed request to requeue this job. */
static blob requeue_id_of(const struct verifier *verifier, struct arena *arena, const Claim *user,
                          const Assignment *assignment)
{
    const Requeue *requeue = assignment->requeue;
    struct error error;
    const uint8_t *key =
        requeue ? find_signing_key(verifier, arena, user, requeue->delegated_key, &error) : NULL;

    if (!key ||
        requeue_job_id(arena, requeue, key, verifier->worker->membership->grid->broker_key) !=
            assignment->id->job_id)
        return (blob){0};
    return blob_copy(arena,
                     blob_of(hash_of(PURPOSE_REQUEUE, requeue->request->body).bytes, HASH_BYTES));
}

static bool unseal_submission(const struct member *worker, struct verified_user *entry,
                              const JobContext *sealed, struct error *error)
{
    struct verified_submission *last = &entry->last;
    const Claim *user = entry->user.identity.holder;

    /* The cached pair keys save a multiplication on the curve, but cover only recent versions. */
    last->keys = request_unseal_keys(&last->arena, last->request, user,
                                     (struct unsealer){.keyring = entry->pair_keys});
    if (!last->keys)
        last->keys = request_unseal_keys(&last->arena, last->request, user,
                                         (struct unsealer){.keyring = worker->keyring});
    if (!last->keys)
        return FAIL(error, "it is not sealed with a key that this node has");
    last->context = context_unseal(&last->arena, sealed, last->keys, error);
    return last->context != NULL;
}

/* Makes `entry->last` the assignment's submission, if its user has signed it. */
static bool verify_submission(const struct verifier *verifier, struct verified_user *entry,
                              const Assignment *assignment, struct error *error)
{
    struct verified_submission *last = &entry->last;
    struct hash id = request_id(assignment->request);
    bool has_delegated_key = assignment->delegated_key != NULL;

    if (last->context && hash_equal(last->id, id) && last->has_delegated_key == has_delegated_key &&
        blob_equal(last->packed_context, assignment->context))
        return true;
    arena_free(&last->arena);
    *last = (struct verified_submission){.id = id, .has_delegated_key = has_delegated_key};
    last->packed_context = blob_copy(&last->arena, assignment->context);
    if (is_signed(verifier, &last->arena, entry->user.identity.holder, assignment, error))
        last->request = request_unpack(&last->arena, assignment->request,
                                       verifier->worker->membership->grid->broker_key, error);

    const JobContext *context =
        last->request ? request_check_context(&last->arena, last->request, assignment->context,
                                              entry->user.is_remote && !has_delegated_key, error)
                      : NULL;

    if (context && last->request->n_recipients)
        return unseal_submission(verifier->worker, entry, context, error);
    last->context = context;
    return context != NULL;
}

/* Returns the job's spec, unsealed, or NULL unless it is one of the submission's. */
static const JobSpec *open_spec(struct arena *arena, struct verified_submission *submission,
                                const Assignment *assignment, struct error *error)
{
    if (submission->spec && blob_equal(submission->packed_spec, assignment->spec) &&
        assignment->position < spec_task_count(submission->spec))
        return submission->spec;

    JobSpec *spec = request_check_spec(arena, submission->request, assignment, error);

    if (spec && submission->keys)
        spec = spec_unseal(arena, spec, submission->keys, error);
    if (spec && spec->n_array && !submission->spec) {
        submission->packed_spec = blob_copy(&submission->arena, assignment->spec);
        submission->spec = codec_clone(&submission->arena, spec);
    }
    return spec;
}

/* Checks that the job may run as it was assigned. */
static bool verify_spec(const struct member *worker, struct arena *arena,
                        struct verified_submission *submission, const Assignment *assignment,
                        struct verified_job *out, struct error *error)
{
    out->spec = open_spec(arena, submission, assignment, error);
    if (!out->spec)
        return false;
    if (!spec_allows_site(out->spec, worker->identity.site->name))
        return FAIL(error, "its user did not allow this site");
    if (submission->keys)
        out->key = key_blob(spec_job_key(out->spec, submission->keys));
    if (assignment->delegated_key &&
        !delegation_may_submit(out->spec, submission->context->manifest != NULL, error))
        return false;
    if (assignment->cpus > NODE_MOST_CPUS || assignment->n_gpu_uuids > NODE_MOST_GPUS ||
        assignment->mem_mib > SIZE_MAX_MIB)
        return FAIL(error, "its cores, memory or GPUs are out of range");
    return assignment->n_gpu_uuids == out->spec->resources->gpus ||
           FAIL(error, "it was not given the GPUs that its user asked for");
}

static EndReason verify_assignment(struct verifier *verifier, struct arena *arena,
                                   const Assignment *assignment, struct verified_job *out,
                                   struct error *error)
{
    if (!assignment->user || !assignment->request) {
        error_set(error, "it lacks its user's certificate or signature");
        return END_REASON__END_REASON_LAUNCH_FAILED;
    }

    struct hash certificate = hash_of("gpool certificate", codec_pack(arena, assignment->user));
    struct verified_user *entry = &verifier->cache[certificate.bytes[0] % VERIFIER_CACHE_SIZE];

    if (clock_steady_us() >= entry->until_us || !hash_equal(entry->certificate, certificate)) {
        EndReason refusal = refresh_entry(verifier, entry, assignment->user, error);

        if (refusal)
            return refusal;
        entry->certificate = certificate;
    }
    *out = (struct verified_job){.user = entry->user.identity.holder,
                                 .account = &entry->account,
                                 .credential = entry->credential};
    if (!verify_submission(verifier, entry, assignment, error) ||
        !verify_spec(verifier->worker, arena, &entry->last, assignment, out, error))
        return END_REASON__END_REASON_LAUNCH_FAILED;
    if (entry->user.is_remote) {
        out->loan = site_policy_loan(verifier->site_policy.terms, entry->user.identity.site->name);
        out->home = entry->last.keys ? entry->last.keys->home : NULL;
    }
    out->context = entry->last.context;
    out->in_batch = entry->last.request->spec_count > 1;
    out->has_environment = (!out->loan || assignment->delegated_key) && !out->spec->is_portable;
    out->requeue_id = requeue_id_of(verifier, arena, out->user, assignment);
    return END_REASON__END_REASON_NONE;
}

EndReason verifier_check_assignment(struct verifier *verifier, struct arena *arena,
                                    const Assignment *assignment, struct verified_job *out,
                                    struct error *error)
{
    EndReason refusal = verify_assignment(verifier, arena, assignment, out, error);

    if (refusal == END_REASON__END_REASON_LAUNCH_FAILED ||
        refusal == END_REASON__END_REASON_NOT_LENT)
        error_set(error, "node %s refused the job: %s", verifier->worker->identity.holder->name,
                  error->text);
    return refusal;
}

static bool loan_allows_time(const Loan *loan, bool preemptible, uint32_t limit_s)
{
    for (int64_t off_us = -CLOCK_SLACK_US; off_us <= CLOCK_SLACK_US; off_us += CLOCK_SLACK_US) {
        int64_t now_us = clock_wall_us() + off_us;

        if (loan_has_time(loan_opening(loan, now_us), preemptible, limit_s, now_us))
            return true;
    }
    return false;
}

bool verifier_check_loan(const struct verified_job *job, const Assignment *assignment,
                         size_t borrowed_gpus, struct error *error)
{
    const Resources *wanted = job->spec->resources;
    const Loan *loan = job->loan;
    uint32_t limit_s = job_time_limit_s(wanted, assignment->terms);

    if (loan->preemptible_only && !wanted->preemptible)
        return FAIL(error, "it is lent only to preemptible jobs");
    if (loan->gpus && borrowed_gpus + wanted->gpus > loan->gpus)
        return FAIL(error, "it lends site %s only %u GPU%s", loan->site, loan->gpus,
                    plural(loan->gpus));
    return loan_allows_time(loan, wanted->preemptible, limit_s) ||
           FAIL(error,
                "by the node's clock, it is not lent now, or not until the job's time limit");
}

void verifier_answer_account_check(struct verifier *verifier, AccountCheck *check)
{
    struct arena arena = {0};
    struct grid_user user;

    account_map_refresh(&verifier->rules.map);
    check->has_account =
        check->user && is_trusted_user(verifier, &arena, check->user, &user, &(struct error){""}) &&
        accounts_can_map(&arena, &verifier->rules, &user);
    check->user = NULL;
    arena_free(&arena);
}

void verifier_update_site_policy(struct verifier *verifier, const char *state,
                                 const SignedSitePolicy *signed_policy)
{
    struct error error;
    bool changed;

    if (!kept_site_policy_offer(&verifier->site_policy, verifier->worker, state, signed_policy,
                                &changed, &error))
        log_line("%s the site's policy: %s", changed ? "cannot save" : "refused", error.text);
    if (changed)
        verifier_forget_users(verifier);
}

void verifier_forget_users(struct verifier *verifier)
{
    for (size_t i = 0; i < VERIFIER_CACHE_SIZE; i++)
        verifier->cache[i].until_us = 0;
}

void verifier_change_grid(struct verifier *verifier)
{
    verifier->rules.has_moved = true;
    verifier_forget_users(verifier);
    kept_site_policy_end_former_loans(&verifier->site_policy, verifier->worker);
}

void verifier_free(struct verifier *verifier)
{
    kept_site_policy_free(&verifier->site_policy);
    account_map_free(&verifier->rules.map);
    for (size_t i = 0; i < VERIFIER_CACHE_SIZE; i++) {
        arena_free(&verifier->cache[i].arena);
        arena_free(&verifier->cache[i].last.arena);
    }
}
