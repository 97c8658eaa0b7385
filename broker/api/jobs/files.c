/*
 * Decides which bucket of the file store a connection may read or write: a user's own files, a
 * running job's inputs, or an attempt's outputs.
 */
#include <inttypes.h>
#include <string.h>

#include "base/parse/units.h"
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/service/files.h"
#include "broker/service/job_info.h"
#include "broker/service/nodes.h"
#include "proto/files/paths_request.h"

/* A node that was declared lost may still come back with outputs. */
static bool may_have_outputs(const JobRecord *record)
{
    return record->has_outputs || (record->state == JOB_STATE__NODE_FAIL && record->node_id);
}

static const JobRecord *attempt_of(struct store *store, struct arena *arena, uint64_t id,
                                   uint32_t serial)
{
    const JobRecord *earlier =
        store_load(store, TABLE_ATTEMPTS, key_of_ids(id, serial), arena, &job_record__descriptor);

    return earlier ? earlier
                   : store_load(store, TABLE_JOBS, key_of_id(id), arena, &job_record__descriptor);
}

/* A key that has replaced the job's signer proves itself to the node by knowing the job's key. */
static bool may_ask_for_paths(struct broker *broker, const struct stored_submission *stored,
                              const PathsRequest *request)
{
    const Principal *signer = submission_signer(broker->store, &broker->arena, stored),
                    *user = member_by_id(broker->store, &broker->arena, stored->record->user_id);

    return blob_equal(signer->claim->key, request->user_key) ||
           (request->sealed.len && blob_equal(user->claim->key, request->user_key));
}

/*
 * Paths that are requested after the job's end go to a bucket of their own. Adds the request's hash
 * to the bucket's name, or returns false if the job's user did not sign the request.
 */
static bool use_bucket_of_paths(struct broker *broker, uint64_t job_id, const Signed *paths,
                                struct bucket_id *bucket)
{
    const PathsRequest *request =
        paths_request_open(&broker->arena, paths, key_blob(broker->keys.public), job_id);
    struct stored_submission stored;
    size_t len = strlen(bucket->name);

    if (!request || !submission_of_job(broker->store, &broker->arena, job_id, &stored) ||
        !may_ask_for_paths(broker, &stored, request))
        return false;
    snprintf(bucket->name + len, sizeof(bucket->name) - len, "-%016" PRIx64,
             paths_request_digest(&broker->arena, request));
    return true;
}

/*
 * Lets a worker read the inputs of an attempt that it runs, or write the outputs of one that it
 * ran.
 */
static bool grant_worker(struct broker *broker, const Principal *worker, const FilesQuery *query,
                         struct file_access *access, FilesGrant *grant)
{
    uint64_t id = query->job ? query->job->id : 0;
    const struct job *job = core_job(broker->core, id);
    const JobRecord *record = query->outputs
                                  ? attempt_of(broker->store, &broker->arena, id, query->serial)
                              : job && job->run && job->submission->has_manifest ? job->run->record
                                                                                 : NULL;
    struct stored_submission stored;

    if (!record || record->node_id != worker->id || record->serial != query->serial ||
        (query->outputs && !may_have_outputs(record)) ||
        !submission_of_job(broker->store, &broker->arena, id, &stored))
        return false;
    access->bucket = query->outputs ? bucket_id_of_attempt(stored.record->user_id, id, record)
                                    : bucket_id_of_user(broker, stored.record->user_id);
    access->may_read = !query->outputs;
    access->may_write = query->outputs;
    grant->job_goes_on = job != NULL;
    grant->keep_s = (uint32_t)(MAX(files_time_left_us(broker, record) + SECOND_US, 0) / SECOND_US);
    return !query->paths ||
           (query->outputs && use_bucket_of_paths(broker, id, query->paths, &access->bucket));
}

/* Returns the last attempt that left outputs, or else the job's last attempt. */
static EarlierAttempt *attempt_to_fetch(struct broker *broker, const JobInfo *job)
{
    ARENA_NEW(&broker->arena, EarlierAttempt, chosen, EARLIER_ATTEMPT__INIT);

    chosen->record = job->record;
    for (struct scan at = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(job->id));
         !job->record->has_outputs && scan_next(&at);) {
        JobRecord *earlier = scan_load(&at, &broker->arena, &job_record__descriptor);

        chosen->record = earlier->has_outputs ? earlier : chosen->record;
    }

    const struct node *node = core_node(broker->core, chosen->record->node_id);

    chosen->node = node ? (char *)node->name : "";
    return chosen;
}

/* The request is not kept for an unreachable node, since the client repeats it while it waits. */
static void ask_node_for_paths(struct sessions *sessions, uint64_t job_id, const JobRecord *attempt,
                               Signed *paths)
{
    struct session *worker = session_of_node(sessions, attempt->node_id);
    AttemptId id = attempt_id_of(job_id, attempt);
    SendPaths send_paths = SEND_PATHS__INIT;

    send_paths.id = &id;
    send_paths.request = paths;
    if (worker && may_have_outputs(attempt))
        session_send(sessions, worker, MESSAGE_OF(SEND_PATHS, send_paths, &send_paths));
}

/* Lets a user read a job's outputs. On failure, it has refused the request. */
static bool grant_outputs(const struct request *request, const FilesQuery *query,
                          struct file_access *access, FilesGrant *grant)
{
    struct broker *broker = request->broker;
    uint32_t caller_id = request->session->principal->id;
    struct job_range range;

    if (!jobs_resolve_own(request, query->job, "fetch from", &range))
        return false;
    grant->info = job_info_load(broker, request->arena, range.first);

    grant->attempt = attempt_to_fetch(broker, grant->info);
    job_record_add_signer(broker->store, request->arena, grant->info->record);
    job_record_add_signer(broker->store, request->arena, grant->attempt->record);

    const JobRecord *record = grant->attempt->record;

    if (record->has_outputs && files_time_left_us(broker, record) < 0) {
        refuse(request, "the files of job %" PRIu64 " were kept for %s after its end, and are gone",
               range.first, format_duration(broker->config.keep_files_s).text);
        return false;
    }
    /* The site "" matches no site, so the assignment leaves out the job's environment. */
    grant->job = submission_assignment(broker->store, request->arena, range.first, record, "");
    access->bucket = bucket_id_of_attempt(caller_id, range.first, record);
    access->may_read = true;
    if (query->paths && !use_bucket_of_paths(broker, range.first, query->paths, &access->bucket)) {
        refuse(request, "only the key that signed job %" PRIu64 " can ask its node for more files",
               range.first);
        return false;
    }
    if (query->paths)
        ask_node_for_paths(&broker->sessions, range.first, record, query->paths);
    return true;
}

/*
 * A stager gives up when it is refused, and deletes the outputs. A restored broker knows of the
 * node's recent attempts only once the worker has reported them, so until then it must try again.
 */
static void refuse_worker(const struct request *request)
{
    Refusal refusal = REFUSAL__INIT;

    refusal.text = "this node has no use for the files of that job";
    if (nodes_must_reconcile(request->broker, request->session->principal)) {
        refusal.text = "the broker was restored, and waits to hear what this node has run";
        refusal.retry_ms = 1000;
    }
    refuse_with(request, &refusal);
}

void handle_open_files(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const FilesQuery *query = request->message->open_files;
    const Principal *caller = session->principal;
    struct file_access access = {.opened_us = broker->now_us};
    FilesGrant grant = FILES_GRANT__INIT;

    if (!broker->filestore || session->bulk.kind == BULK_TUNNEL) {
        refuse(request, "this connection cannot carry files");
        return;
    }
    if (caller->claim->role == ROLE__ROLE_WORKER &&
        !grant_worker(broker, caller, query, &access, &grant)) {
        refuse_worker(request);
        return;
    }
    if (caller->claim->role != ROLE__ROLE_WORKER && !query->job) {
        access.bucket = bucket_id_of_user(broker, caller->id);
        access.may_write = true;
    } else if (caller->claim->role != ROLE__ROLE_WORKER &&
               !grant_outputs(request, query, &access, &grant)) {
        return;
    }
    if (session->bulk.kind == BULK_FILES)
        access.unanswered = session->bulk.files.unanswered;
    session->bulk = (struct bulk){BULK_FILES, .files = access};
    grant.quota_mib = broker->config.send_quota_mib;
    reply(request, MESSAGE_OF(FILES, files, &grant));
}
