/*
 * Reading a job's log. The log stays on the job's node, and the broker passes reads on to that
 * node's worker, one at a time for each reader. The end of a finished job's log is in the store, so
 * a short log needs no node.
 */
#include <string.h>
#include <utlist.h>

#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/job_info.h"
#include "proto/model/job_spec.h"
#include "proto/model/log_part.h"

/* A node's answer that an attempt which has ended has no more bytes. It is empty if there is none.
 */
struct exhausted {
    uint32_t serial;
    blob end_mark;
};

static void answer(struct sessions *sessions, struct session *reader, LogData *data)
{
    data->serial = reader->client.pending.log.serial;
    session_charge_rows(reader, log_data__get_packed_size(data) / ROW_BYTES);
    deferred_reply(sessions, reader, MESSAGE_OF(LOG, log, data));
}

/* Each attempt has its own log, so a reader who moves to another attempt starts at offset 0. */
static void follow_attempt(struct pending *pending, const JobRecord *record)
{
    if (pending->log.serial == record->serial || !record->node_id)
        return;
    pending->log.serial = record->serial;
    pending->asked_node_id = 0;
    memset(pending->log.offsets, 0, sizeof(pending->log.offsets));
}

/*
 * Passes the read on to the node, unless the node has been asked already. Returns false if the node
 * is not connected.
 */
static bool ask_node(struct broker *broker, struct session *reader, const JobRecord *attempt,
                     bool running)
{
    uint32_t node_id = attempt->node_id;
    struct session *worker = session_of_node(&broker->sessions, node_id);
    struct pending *pending = &reader->client.pending;
    LogQuery query = LOG_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;

    if (!worker)
        return false;
    if (pending->asked_node_id == node_id && pending->log.asked_while_running == running)
        return true;
    pending->asked_node_id = node_id;
    pending->log.asked_while_running = running;
    ref.id = pending->job_id;
    query.job = &ref;
    query.serial = pending->log.serial;
    query.epoch = attempt->epoch;
    query.nonce = pending->log.nonce;
    query.n_offsets = STREAM_COUNT;
    query.offsets = pending->log.offsets;
    query.follow = pending->log.follow && running;
    query.is_pacing = pending->log.is_pacing;
    query.ticket = pending->ticket = ++broker->last_ticket;
    session_send(&broker->sessions, worker, MESSAGE_OF(READ_LOG, read_log, &query));
    return true;
}

/* For a job that was requeued and has not started again, returns its last attempt. */
static const JobRecord *record_with_log(struct store *store, struct arena *arena,
                                        const JobInfo *job)
{
    struct scan last = scan_from(store, TABLE_ATTEMPTS, key_of_ids(job->id, UINT64_MAX));

    if (job->record->node_id || !scan_floor(&last) || key_first_id(&last.key) != job->id)
        return job->record;

    JobRecord *attempt = scan_load(&last, arena, &job_record__descriptor);

    /* The store has the end of a job's final log only, so nothing of this one is there. */
    attempt->n_log_bytes = 0;
    attempt->ending = NULL;
    return attempt;
}

static bool has_unread(const struct pending *pending, const JobRecord *attempt)
{
    for (size_t i = 0; i < MIN(attempt->n_log_bytes, STREAM_COUNT); i++)
        if (attempt->log_bytes[i] >
            (attempt->serial == pending->log.serial ? pending->log.offsets[i] : 0))
            return true;
    return false;
}

/* Returns the first requeued attempt whose log the reader has not finished, or NULL. */
static const JobRecord *unread_attempt(struct store *store, struct arena *arena,
                                       const struct pending *pending, const struct job *job)
{
    /* `gpool logs` starts at the latest attempt; only `gpool run` reads all of them. */
    if (!pending->log.serial && !pending->log.is_pacing)
        return NULL;
    if (job && (!job->attempts || (job->run && job->run->record->serial == pending->log.serial)))
        return NULL;

    struct scan scan = scan_prefix(store, TABLE_ATTEMPTS, key_of_id(pending->job_id));

    scan.key = key_of_ids(pending->job_id, pending->log.serial);
    while (scan_next(&scan)) {
        const JobRecord *attempt = scan_load(&scan, arena, &job_record__descriptor);

        if (has_unread(pending, attempt))
            return attempt;
    }
    return NULL;
}

static void explain_loss(struct broker *broker, const struct session *reader, LogData *data,
                         const char *what, const JobRecord *attempt, bool was_asked)
{
    const struct node *node = core_node(broker->core, attempt->node_id);

    data->is_incomplete = true;
    data->node_is_away = !was_asked && attempt->n_log_bytes && !*node->record->lost_by;
    data->warning = arena_printf(&broker->arena, "%s; node %s %s, so see the job's output file",
                                 what, name_for(broker, reader->principal, node->name),
                                 was_asked ? "has no more" : "is unreachable");
}

static void serve_earlier(struct broker *broker, struct session *reader, const JobRecord *attempt,
                          struct exhausted exhausted)
{
    bool was_asked = attempt->serial == exhausted.serial;
    LogPart parts[STREAM_COUNT], *pointers[STREAM_COUNT];
    LogData data = LOG_DATA__INIT;

    follow_attempt(&reader->client.pending, attempt);
    if (!was_asked && ask_node(broker, reader, attempt, false))
        return;
    /*
     * These offsets let the reader skip the rest of this attempt. It may wait for the node instead.
     */
    data.n_parts = MIN(attempt->n_log_bytes, STREAM_COUNT);
    data.parts = pointers;
    data.more = true;
    for (size_t i = 0; i < data.n_parts; i++) {
        log_part__init(pointers[i] = &parts[i]);
        parts[i].offset = attempt->log_bytes[i];
    }
    explain_loss(broker, reader, &data, "the log of an earlier attempt is not here", attempt,
                 was_asked);
    answer(&broker->sessions, reader, &data);
}

/*
 * Fills in what the reader lacks of a stream's stored tail. Returns false if the reader lacks more
 * than that. A sealed tail cannot be cut, so the reader gets all of it.
 */
static bool read_tail(struct broker *broker, const struct pending *pending, const JobRecord *record,
                      size_t stream, LogPart *part)
{
    uint64_t offset = pending->log.offsets[stream];
    uint64_t end = stream < record->n_log_bytes ? record->log_bytes[stream] : offset;
    uint64_t unread = end - MIN(offset, end);
    blob tail = {0};

    if (unread)
        store_get(broker->store, TABLE_LOG_TAILS, key_of_ids(pending->job_id, stream), &tail);

    size_t used = MIN(unread, tail.len);

    if (tail.len && record->ending)
        part->sealed = blob_copy(&broker->arena, tail);
    else if (tail.len)
        part->data = blob_copy(&broker->arena, blob_of(tail.data + tail.len - used, used));
    part->offset = end - log_part_size(part);
    return unread <= log_part_size(part);
}

static void serve_finished(struct broker *broker, struct session *reader,
                           struct exhausted exhausted)
{
    struct pending *pending = &reader->client.pending;
    LogPart parts[STREAM_COUNT], *pointers[STREAM_COUNT];
    LogData data = LOG_DATA__INIT;
    bool needs_node = false;

    data.job = job_info_load(broker, &broker->arena, pending->job_id);
    if (!data.job) {
        session_refuse(&broker->sessions, reader, "the job has been pruned; see its output file");
        deferred_drop(&broker->sessions, reader);
        return;
    }

    const JobRecord *record = record_with_log(broker->store, &broker->arena, data.job);
    /* The node never reported how the attempt ended, so the length of its log is unknown. */
    bool length_unknown = record->node_id && !record->n_log_bytes;
    bool was_asked = record->serial == exhausted.serial;

    follow_attempt(pending, record);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        log_part__init(pointers[i] = &parts[i]);
        needs_node |= !read_tail(broker, pending, record, i, &parts[i]);
    }
    if ((needs_node || length_unknown) && !was_asked && ask_node(broker, reader, record, false))
        return;
    if (needs_node || (length_unknown && !was_asked))
        explain_loss(broker, reader, &data,
                     log_part_size(&parts[STREAM_OUT]) || log_part_size(&parts[STREAM_ERR])
                         ? "only the end of the log is here"
                         : "the log is not here",
                     record, was_asked);
    job_record_add_signer(broker->store, &broker->arena, data.job->record);
    data.end_mark = exhausted.end_mark;
    data.n_parts = STREAM_COUNT;
    data.parts = pointers;
    answer(&broker->sessions, reader, &data);
}

/* Answers the reader, asks a node, or leaves the request pending. */
static void serve(struct broker *broker, struct session *reader, struct exhausted exhausted)
{
    struct pending *pending = &reader->client.pending;
    const struct job *job = core_job(broker->core, pending->job_id);
    const JobRecord *earlier = unread_attempt(broker->store, &broker->arena, pending, job);
    LogData data = LOG_DATA__INIT;

    if (earlier) {
        serve_earlier(broker, reader, earlier, exhausted);
        return;
    }
    if (!job || (!job->run && job->attempts && !pending->log.follow)) {
        serve_finished(broker, reader, exhausted);
        return;
    }
    if (job->run)
        follow_attempt(pending, job->run->record);
    if ((job->run && ask_node(broker, reader, job->run->record, true)) || pending->log.follow)
        return;
    if (job->run) {
        session_refuse(&broker->sessions, reader,
                       "the log is on node %s, which is unreachable; 'gpool logs -f' waits for it",
                       name_for(broker, reader->principal, job->run->node->name));
        deferred_drop(&broker->sessions, reader);
        return;
    }
    answer(&broker->sessions, reader, &data);
}

static void resume_log(struct broker *broker, struct session *reader)
{
    if (!reader->client.pending.log.follow || !deferred_refuse_if_blocked(broker, reader))
        serve(broker, reader, (struct exhausted){0});
}

static void notify_log(struct broker *broker, struct session *reader)
{
    const struct pending *pending = &reader->client.pending;
    LogData data = LOG_DATA__INIT;

    data.serial = pending->log.serial;
    data.warning = deferred_new_notice(broker, reader, core_job(broker->core, pending->job_id));
    if (data.warning)
        deferred_reply(&broker->sessions, reader, MESSAGE_OF(LOG, log, &data));
}

void handle_read_log(const struct request *request)
{
    const LogQuery *query = request->message->read_log;
    struct pending pending = {.kind = PENDING_LOG,
                              .resume = resume_log,
                              .notify = query->follow ? notify_log : NULL,
                              .log = {.serial = query->serial,
                                      .nonce = query->nonce,
                                      .follow = query->follow,
                                      .is_pacing = query->is_pacing}};
    struct job_range range;

    if (!jobs_resolve(request, query->job, "read", &range))
        return;
    pending.job_id = range.first;
    for (size_t i = 0; i < MIN(query->n_offsets, STREAM_COUNT); i++)
        pending.log.offsets[i] = query->offsets[i];
    deferred_add(&request->broker->sessions, request->session, &pending);
    deferred_try(request->broker, request->session);
}

/* Takes a worker's answer to a read that was passed on to it. */
void handle_log(const struct request *request)
{
    const LogData *from_node = request->message->log;
    struct broker *broker = request->broker;
    LogData data = LOG_DATA__INIT;
    struct session *reader;
    size_t bytes = 0;

    DL_FOREACH2 (broker->sessions.deferred, reader, client.next)
        if (reader->client.pending.kind == PENDING_LOG &&
            reader->client.pending.asked_node_id == request->session->principal->id &&
            reader->client.pending.ticket == from_node->ticket)
            break;
    if (!reader)
        return;
    data.n_parts = MIN(from_node->n_parts, STREAM_COUNT);
    data.parts = from_node->parts;
    data.end_mark = from_node->end_mark;
    data.more = from_node->more || !reader->client.pending.log.asked_while_running;
    for (size_t i = 0; i < data.n_parts; i++)
        bytes += log_part_size(data.parts[i]);
    if (!bytes && !reader->client.pending.log.asked_while_running)
        serve(broker, reader,
              (struct exhausted){reader->client.pending.log.serial, from_node->end_mark});
    else
        answer(&broker->sessions, reader, &data);
}
