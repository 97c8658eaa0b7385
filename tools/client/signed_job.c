#include "tools/client/signed_job.h"

#include <inttypes.h>
#include <string.h>

#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "proto/auth/sealed_job.h"
#include "proto/model/job_spec.h"
#include "tools/client/known_sites.h"
#include "tools/client/submitted.h"

#define UNDER_EARLIER_SITE_KEY "it was signed under another key of your site than the present one"

static bool check_user(const struct client *client, struct arena *arena, const Certificate *user,
                       struct signed_job *job, struct error *error)
{
    const struct identity *self = &client->member.identity;
    struct identity *out = &job->user;

    if (blob_equal(codec_pack(arena, user),
                   codec_pack(arena, client->member.membership->certificate)))
        *out = *self;
    else if (!certificate_verify(arena, user, out, error))
        return false;

    bool has_site_key = blob_equal(out->site->key, self->site->key);
    bool is_of_site =
        identity_is_person(out) && (has_site_key || strcmp(out->site->name, self->site->name) == 0);
    /* A broker can make up a local login of any name, but not an invited user. */
    bool is_earlier_key = is_of_site && strcmp(out->holder->name, self->holder->name) == 0 &&
                          (self->is_local || !out->is_local);

    /* A user keeps their key when their site's key is replaced, but gets a new certificate. */
    bool is_same_key = blob_equal(out->holder->key, self->holder->key);

    job->is_own = is_earlier_key || is_same_key;
    if (!is_same_key && !has_site_key)
        job->doubt = UNDER_EARLIER_SITE_KEY;
    return job->is_own || (is_of_site && self->holder->role == ROLE__ROLE_OPERATOR) ||
           FAIL(error, "someone else signed it");
}

/* Sets `*is_from_afar` if a job signed it at another site than the client's. */
static bool check_signature(const struct client *client, struct arena *arena,
                            const Assignment *proof, const Claim *user, bool *is_from_afar,
                            struct error *error)
{
    const uint8_t *key = user->key.data;
    struct identity worker;

    if (proof->delegated_key) {
        if (!certificate_read(arena, proof->delegated_key->worker, &worker, error))
            return false;
        *is_from_afar = !blob_equal(worker.site->key, client_site(client)->key);
        key = delegation_signing_key(arena, proof->delegated_key,
                                     (struct signing){user->key,
                                                      client->member.membership->grid->broker_key,
                                                      worker.site->key},
                                     &worker, error);
    }
    return key && (signed_verify(proof->request, key, PURPOSE_REQUEST) ||
                   FAIL(error, "it does not carry its user's signature"));
}

static bool check_content(const struct client *client, struct arena *arena, const Assignment *proof,
                          struct signed_job *job, struct error *error)
{
    blob broker_key = client->member.membership->grid->broker_key;

    job->request = request_unpack(arena, proof->request, broker_key, error);
    job->request_id = request_id(proof->request);
    job->position = proof->position;
    if (!submitted_agrees(client, job->id, job->request_id, job->position))
        return FAIL(error, "the broker sent another job than the one that you submitted");
    job->spec = job->request ? request_check_spec(arena, job->request, proof, error) : NULL;
    if (!job->spec || (proof->delegated_key && !delegation_may_submit(job->spec, false, error)))
        return false;
    if (!proof->context.len)
        return true;
    job->context = request_check_context(
        arena, job->request, context_public_part(proof->request, proof->context), true, error);
    return job->context != NULL;
}

static bool unseal_job(const struct client *client, struct arena *arena, struct signed_job *job,
                       bool has_home_key, struct error *error)
{
    struct unsealer self = {&client->member.keys, client->member.keyring};
    const SubmissionKeys *keys =
        has_home_key ? request_unseal_home_keys(arena, job->request, job->user.holder, self)
                     : request_unseal_keys(arena, job->request, job->user.holder, self);

    job->keys = keys;
    job->key = keys ? spec_job_key(job->spec, keys) : NULL;
    if (!job->key)
        return FAIL(error, "%s",
                    client->credential
                        ? "it is not sealed to the site that runs this job"
                        : "it is sealed with a key that you have not been given; an operator of "
                          "your site who has the key gives it to you with 'gpool admin seal'");
    job->spec = spec_unseal(arena, job->spec, keys, error);
    if (!job->spec || !job->context)
        return job->spec != NULL;
    job->context = context_unseal(arena, job->context, keys, error);
    return job->context != NULL;
}

static bool check_job(const struct client *client, struct arena *arena, const Assignment *proof,
                      struct signed_job *job, struct error *error)
{
    bool is_from_afar = false;

    if (!check_user(client, arena, proof->user, job, error) ||
        !check_signature(client, arena, proof, job->user.holder, &is_from_afar, error) ||
        !check_content(client, arena, proof, job, error))
        return false;
    /* Anyone can make up a site, whose worker can then make a delegated key for any user. */
    bool has_home_key = is_from_afar && request_has_consent(arena, job->request, job->user.holder);

    if (is_from_afar && !has_home_key)
        job->doubt = job->request->n_recipients && strcmp(job->request->recipients[0]->site,
                                                          client_site(client)->name) == 0
                         ? UNDER_EARLIER_SITE_KEY
                         : "nothing shows that its user allowed the site where a job submitted it";
    return !job->request->n_recipients || unseal_job(client, arena, job, has_home_key, error);
}

bool signed_job_open(const struct client *client, struct arena *arena, const Assignment *proof,
                     struct signed_job *job, struct error *error)
{
    *job = (struct signed_job){.client = client};
    if (!proof || !proof->id || !proof->id->job_id)
        return FAIL(error, "the broker did not send the job as its user signed it");
    job->id = proof->id->job_id;
    if (!proof->request && !submitted_is_noted(client, job->id)) {
        job->doubt = "the broker does not have its signature";
        return true;
    }
    if (!proof->user || !proof->request)
        return FAIL(error, "the broker did not send the job as its user signed it");
    return check_job(client, arena, proof, job, error) ||
           FAIL(error, "cannot read job %" PRIu64 ": %s", job->id, error->text);
}

bool signed_job_is_proven(const struct signed_job *job, struct error *error)
{
    return !job->doubt ||
           FAIL(error, "what the broker says about job %" PRIu64 " cannot be checked: %s", job->id,
                job->doubt);
}

bool signed_job_is(const struct signed_job *job, const JobRef *ref, struct error *error)
{
    return (ref->has_index ? job->spec && job->id - job->position == ref->id &&
                                 spec_array_index(job->spec, job->position) == ref->index
                           : job->id == ref->id) ||
           FAIL(error, "the broker answered with another job than %" PRIu64, ref->id);
}

static bool fail_for_site(const struct identity *worker, struct error *error)
{
    return FAIL(error, "it is from node %s of a site that the job does not allow",
                worker->holder->name);
}

const Recipient *signed_job_worker_site(const struct signed_job *job, struct arena *arena,
                                        const Certificate *certificate, struct identity *worker,
                                        struct error *error)
{
    if (!certificate || !certificate_verify(arena, certificate, worker, error) ||
        worker->holder->role != ROLE__ROLE_WORKER || worker->holder->invitation) {
        error_set(error, "it is not from a node");
        return NULL;
    }

    const Recipient *site = request_recipient(job->request, worker->site->key);

    if (site)
        return site;
    /*
     * A site whose key was replaced has given its workers new certificates. Those are believed once
     * the user has accepted the new key. Each caller also checks that the worker has the job's key.
     */
    for (size_t i = 0; i < job->request->n_recipients; i++)
        if (strcmp(job->request->recipients[i]->site, worker->site->name) == 0)
            return site_is_known(job->client, worker->site, error) ? job->request->recipients[i]
                                                                   : NULL;
    fail_for_site(worker, error);
    return NULL;
}

bool signed_job_check_worker(const struct signed_job *job, struct arena *arena,
                             const Certificate *certificate, struct identity *worker,
                             struct error *error)
{
    const Recipient *site = signed_job_worker_site(job, arena, certificate, worker, error);

    return site && (spec_allows_site(job->spec, site->site) || fail_for_site(worker, error));
}
