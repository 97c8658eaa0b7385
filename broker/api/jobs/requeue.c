/* Requests to run a job again. Each is signed and stored, since the next worker verifies it. */
#include <inttypes.h>

#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/service/job_credentials.h"

/* A client that lost the reply sends the same request again. */
static bool is_repeated(struct store *store, struct arena *arena, uint64_t id,
                        const Requeue *requeue)
{
    const Requeue *last =
        store_load(store, TABLE_REQUEUES, key_of_id(id), arena, &requeue__descriptor);

    return last && blob_equal(last->request->body, requeue->request->body);
}

static bool may_requeue(struct store *store, struct arena *arena, const struct session *session,
                        const struct job *job, struct error *error)
{
    struct stored_submission submission;

    if (!job || !submission_of_job(store, arena, job->id, &submission))
        return FAIL(error, "it has ended; submit it again");
    if (submission_spec(store, arena, &submission, job->id)->refuses_requeue)
        return FAIL(error, "it was submitted with --no-requeue");
    return blob_equal(submission_signer(store, arena, &submission)->claim->key,
                      session->principal->claim->key) ||
           FAIL(error, "it was signed with your earlier key; submit it again");
}

void handle_requeue(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Requeue *requeue = request->message->requeue;
    struct error error = {"the request does not carry its user's signature"};
    const uint8_t *signer = job_credentials_signer(broker, session, requeue->delegated_key, &error);
    uint64_t id =
        signer ? requeue_job_id(request->arena, requeue, signer, key_blob(broker->keys.public)) : 0;

    if (!id) {
        refuse(request, "%s", error.text);
        return;
    }
    if (!jobs_resolve_one_own(request, id, "requeue") ||
        !jobs_check_sites(request, (struct job_range){id, 1}))
        return;

    struct job *job = core_job(broker->core, id);

    if (is_repeated(broker->store, request->arena, id, requeue) || (job && !job->run)) {
        reply_done(request, 0, "");
    } else if (may_requeue(broker->store, request->arena, session, job, &error) &&
               core_requeue(broker->core, job, member_name(session->principal), &error)) {
        store_save(broker->store, TABLE_REQUEUES, key_of_id(id), requeue);
        if (session->client.job_site)
            core_restrict_to_site(broker->core, job, session->client.job_site);
        log_line("%s: requeue job %" PRIu64, session->label, id);
        reply_done(request, 1, "");
    } else {
        refuse(request, "job %" PRIu64 " cannot be requeued: %s", id, error.text);
    }
}
