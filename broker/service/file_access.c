#include "broker/service/file_access.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/parse/units.h"
#include "broker/db/submissions.h"
#include "broker/filestore/thread.h"
#include "broker/service/job_access.h"
#include "proto/files/paths_request.h"
#include "proto/files/transfer.h"

static struct chunk_store_id chunk_store_of_user(struct broker *broker, uint32_t user_id)
{
    struct chunk_store_id chunk_store;

    snprintf(chunk_store.name, sizeof(chunk_store.name), CHUNK_STORE_OF_USER "%s",
             queue_user(&broker->core.queue, user_id)->name);
    return chunk_store;
}

static struct chunk_store_id chunk_store_of_attempt(uint32_t user_id, uint64_t job_id,
                                                    const JobRecord *attempt)
{
    struct chunk_store_id chunk_store;

    snprintf(chunk_store.name, sizeof(chunk_store.name), CHUNK_STORE_OF_JOB "%u-%" PRIu64 "-%u",
             user_id, job_id, attempt->serial);
    return chunk_store;
}

/* A node that was given up may come back with some. */
static bool may_have_outputs(const JobRecord *record)
{
    return record->has_outputs || (record->state == JOB_STATE__NODE_FAIL && record->node_id);
}

static const JobRecord *attempt_of(struct broker *broker, uint64_t id, uint32_t serial)
{
    const JobRecord *earlier = store_load(broker->store, TABLE_ATTEMPTS, key_of_ids(id, serial),
                                          &broker->arena, &job_record__descriptor);

    return earlier ? earlier
                   : store_load(broker->store, TABLE_JOBS, key_of_id(id), &broker->arena,
                                &job_record__descriptor);
}

static int64_t time_left_us(const struct broker *broker, const JobRecord *attempt)
{
    return attempt->ended_us + broker->config.keep_files_s * SECOND_US - broker->now_us;
}

/* Paths that are asked for later have a shelf of their own, if the job's signer asks for them. */
static bool use_chunk_store_of_paths(struct broker *broker, uint64_t job_id, const Signed *paths,
                                     struct chunk_store_id *chunk_store)
{
    const PathsRequest *request =
        paths_request_open(&broker->arena, paths, key_blob(broker->keys.public), job_id);
    struct stored_submission stored;
    size_t len = strlen(chunk_store->name);

    if (!request || !submission_of_job(broker->store, &broker->arena, job_id, &stored) ||
        !blob_equal(submission_signer(broker->store, &broker->arena, &stored)->claim->key,
                    request->user_key))
        return false;
    snprintf(chunk_store->name + len, sizeof(chunk_store->name) - len, "-%016" PRIx64,
             paths_request_digest(&broker->arena, request));
    return true;
}

static bool grant_worker(struct broker *broker, const Principal *worker, const FilesQuery *query,
                         struct bulk *bulk, FilesGrant *grant)
{
    uint64_t id = query->job ? query->job->id : 0;
    const struct job *job = core_job(&broker->core, id);
    const JobRecord *record = query->outputs ? attempt_of(broker, id, query->serial)
                              : job && job->run && job->submission->has_manifest ? job->run->record
                                                                                 : NULL;
    struct stored_submission stored;

    if (!record || record->node_id != worker->id || record->serial != query->serial ||
        (query->outputs && !may_have_outputs(record)) ||
        !submission_of_job(broker->store, &broker->arena, id, &stored))
        return false;
    bulk->chunk_store = query->outputs ? chunk_store_of_attempt(stored.record->user_id, id, record)
                                       : chunk_store_of_user(broker, stored.record->user_id);
    bulk->may_read = !query->outputs;
    bulk->may_write = query->outputs;
    grant->job_goes_on = job != NULL;
    grant->keep_s = (uint32_t)(MAX(time_left_us(broker, record) + SECOND_US, 0) / SECOND_US);
    return !query->paths || (query->outputs && use_chunk_store_of_paths(broker, id, query->paths,
                                                                        &bulk->chunk_store));
}

static EarlierAttempt *attempt_to_fetch(struct broker *broker, const JobInfo *job)
{
    ARENA_NEW(&broker->arena, EarlierAttempt, chosen, EARLIER_ATTEMPT__INIT);

    chosen->record = job->record;
    for (struct scan at = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(job->id));
         !job->record->has_outputs && scan_next(&at);) {
        JobRecord *earlier = scan_load(&at, &broker->arena, &job_record__descriptor);

        chosen->record = earlier->has_outputs ? earlier : chosen->record;
    }

    const struct node *node = cluster_node(&broker->core.cluster, chosen->record->node_id);

    chosen->node = node ? (char *)node->name : "";
    return chosen;
}

/* An absent node is not asked later, since the client repeats its request while it waits. */
static void ask_node_for_paths(struct broker *broker, uint64_t job_id, const JobRecord *attempt,
                               Signed *paths)
{
    struct session *worker = session_of_node(&broker->sessions, attempt->node_id);
    AttemptId id = attempt_id_of(job_id, attempt);
    SendPaths order = SEND_PATHS__INIT;

    order.id = &id;
    order.request = paths;
    if (worker && may_have_outputs(attempt))
        session_send(&broker->sessions, worker, MESSAGE_OF(SEND_PATHS, send_paths, &order));
}

/* Refuses the caller, if it fails. */
static bool grant_outputs(struct broker *broker, struct session *session, const FilesQuery *query,
                          struct bulk *bulk, FilesGrant *grant)
{
    uint32_t caller_id = session->principal->id;
    struct job_range range;

    if (!jobs_resolve_own(broker, session, query->job, "fetch from", &range))
        return false;
    grant->info = jobs_describe(broker, range.first);

    grant->attempt = attempt_to_fetch(broker, grant->info);

    const JobRecord *record = grant->attempt->record;

    if (record->has_outputs && time_left_us(broker, record) < 0) {
        session_refuse(&broker->sessions, session,
                       "the files of job %" PRIu64 " were kept for %s after its end, and are gone",
                       range.first, format_duration(broker->config.keep_files_s).text);
        return false;
    }
    /* No site has an empty name, so the environment stays out. */
    grant->job = submission_assignment(broker->store, &broker->arena, range.first, record, "");
    bulk->chunk_store = chunk_store_of_attempt(caller_id, range.first, record);
    bulk->may_read = true;
    if (query->paths &&
        !use_chunk_store_of_paths(broker, range.first, query->paths, &bulk->chunk_store)) {
        session_refuse(&broker->sessions, session,
                       "only the key that signed job %" PRIu64 " can ask its node for more files",
                       range.first);
        return false;
    }
    if (query->paths)
        ask_node_for_paths(broker, range.first, record, query->paths);
    return true;
}

void handle_open_files(struct broker *broker, struct session *session, const Message *message)
{
    const FilesQuery *query = message->open_files;
    const Principal *caller = session->principal;
    struct bulk bulk = {BULK_FILES, .unanswered = session->bulk.unanswered,
                        .opened_us = broker->now_us};
    FilesGrant grant = FILES_GRANT__INIT;

    if (!broker->filestore || session->bulk.kind == BULK_TUNNEL) {
        session_refuse(&broker->sessions, session, "this connection cannot carry files");
        return;
    }
    if (caller->claim->role == ROLE__ROLE_WORKER &&
        !grant_worker(broker, caller, query, &bulk, &grant)) {
        session_refuse(&broker->sessions, session,
                       "this node has no use for the files of that job");
        return;
    }
    if (caller->claim->role != ROLE__ROLE_WORKER && !query->job) {
        bulk.chunk_store = chunk_store_of_user(broker, caller->id);
        bulk.may_write = true;
    } else if (caller->claim->role != ROLE__ROLE_WORKER &&
               !grant_outputs(broker, session, query, &bulk, &grant)) {
        return;
    }
    session->bulk = bulk;
    grant.quota_mib = broker->config.send_quota_mib;
    session_send(&broker->sessions, session, MESSAGE_OF(FILES, files, &grant));
}

bool files_take(struct broker *broker, struct session *session, blob request)
{
    struct bulk *bulk = &session->bulk;
    uint8_t code = request.len ? request.data[0] : 0;
    bool writes = code == TRANSFER_HAS || code == TRANSFER_PUT || code == TRANSFER_SEAL;
    bool reads = code == TRANSFER_GET || code == TRANSFER_DOUBT || code == TRANSFER_FETCHED;
    bool looks = code == TRANSFER_LOOK || code == TRANSFER_DESCRIBE;

    if (!((writes && bulk->may_write) || (reads && bulk->may_read) || looks) ||
        bulk->unanswered++ >= TRANSFER_MOST_UNANSWERED)
        return false;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){FILESTORE_REQUEST, session->route, bulk->chunk_store,
                                    bulk->opened_us};
    buffer_add(&task->bytes, request.data, request.len);
    return filestore_post(broker->filestore, task);
}

void files_deliver(struct broker *broker, struct listener *listener)
{
    struct filestore_task *replies =
                              broker->filestore ? filestore_take_replies(broker->filestore) : NULL,
                          *task, *next;

    DL_FOREACH_SAFE (replies, task, next) {
        struct session *session = session_find(&broker->sessions, &task->route);

        if (session && session->bulk.unanswered) {
            session->bulk.unanswered--;
            if (!listener_send(listener, &session->route,
                               blob_of(task->bytes.data, task->bytes.len)))
                broker_hang_up(broker, session, "its connection closed");
        }
        filestore_task_free(task);
    }
}

void files_hold(struct broker *broker, const SubmissionRecord *submission, int holds)
{
    if (!broker->filestore || !submission || submission->manifest_id.len != HASH_BYTES)
        return;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){FILESTORE_HOLD,
                                    .chunk_store = chunk_store_of_user(broker, submission->user_id),
                                    .holds = holds};
    buffer_add(&task->bytes, submission->manifest_id.data, HASH_BYTES);
    filestore_post(broker->filestore, task);
}

void files_set_rules(struct broker *broker)
{
    if (!broker->filestore)
        return;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){FILESTORE_RULES,
                                    .quota_bytes = broker->config.send_quota_mib * MIB_BYTES,
                                    .keep_us = broker->config.keep_files_s * SECOND_US};
    filestore_post(broker->filestore, task);
}
