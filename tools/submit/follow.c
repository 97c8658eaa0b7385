#include "tools/submit/follow.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/model/log_part.h"
#include "proto/model/lost_output.h"
#include "tools/submit/arguments.h"
#include "tools/submit/group_counts.h"

/*
 * How long to wait for the unreachable node of an earlier attempt. The job has moved on, so this
 * allows only for a restart of that node's worker.
 */
#define EARLIER_NODE_PATIENCE_US (30 * SECOND_US)
enum {
    NODE_RETRY_MS = 250,
    /* While our own output is blocked, tell the node this often that the reader is still there. */
    KEEP_ALIVE_MS = 60 * 1000
};

const JobInfo *follow_start(struct context *context, struct follow *follow)
{
    struct signed_job *job = &follow->signed_job;
    const JobInfo *info =
        context_client(context) ? context_show(context, &context->arena, follow->ref) : NULL;

    if (!info ||
        !signed_job_open(&context->client, &context->arena, info->signed_job, job,
                         &context->error) ||
        !signed_job_is(job, follow->ref, &context->error))
        return NULL;
    if (job->key)
        follow->key = signed_job_results_key(job);
    else if (!job->doubt)
        job_log_unsealed(job->id);
    return info;
}

static const LogData *ask_for_log(struct context *context, struct arena *arena,
                                  struct follow *follow, bool waits)
{
    LogQuery query = LOG_QUERY__INIT;

    query.job = follow->ref;
    query.nonce = follow->nonce;
    query.follow = waits;
    query.is_pacing = follow->is_pacing;
    query.serial = follow->serial;
    query.n_offsets = STREAM_COUNT;
    query.offsets = follow->offsets;

    const Message *reply =
        client_ask(&context->client, arena, MESSAGE_OF(READ_LOG, read_log, &query),
                   MESSAGE__BODY_LOG, &context->error);

    return reply ? reply->log : NULL;
}

static bool await_writable(struct context *context, struct follow *follow, int fd)
{
    struct pollfd items[] = {{fd, POLLOUT}, {context->client.interrupt_fd, POLLIN}};

    while (poll(items, ARRAY_LEN(items), follow->is_pacing ? KEEP_ALIVE_MS : -1) == 0) {
        struct arena arena = {0};

        ask_for_log(context, &arena, follow, false);
        arena_free(&arena);
    }
    context->client.interrupted |= items[1].revents != 0;
    return !items[1].revents || FAIL(&context->error, "interrupted");
}

static bool fail_to_write(struct context *context, struct follow *follow)
{
    follow->output_failed = true;
    return FAIL(&context->error, "cannot write the output: %s", strerror(errno));
}

/*
 * Writes at most PIPE_BUF bytes at a time. Such a write does not block after poll, so a stalled
 * reader cannot delay Ctrl-C.
 */
static bool copy_part(struct context *context, struct follow *follow, size_t stream, blob data)
{
    int fd = stream == STREAM_OUT ? STDOUT_FILENO : STDERR_FILENO;

    for (size_t done = 0; done < data.len;) {
        if (!await_writable(context, follow, fd))
            return false;

        ssize_t put = write(fd, data.data + done, MIN(data.len - done, PIPE_BUF));

        if (put < 0 && errno != EAGAIN && errno != EINTR)
            return fail_to_write(context, follow);
        done += (size_t)MAX(put, 0);
        follow->offsets[stream] += (size_t)MAX(put, 0);
    }
    return true;
}

static bool has_read(const struct follow *follow)
{
    return follow->offsets[STREAM_OUT] || follow->offsets[STREAM_ERR];
}

static bool fail_as_forged(struct context *context, struct follow *follow, const char *what)
{
    return FAIL(&context->error, "the log of job %" PRIu64 " was %s on its way; tell an operator",
                follow->signed_job.id, what);
}

/* Gives the bytes of the part that have not been copied yet. */
static bool read_part(struct follow *follow, struct arena *arena, size_t stream,
                      const LogPart *part, blob *text)
{
    *text = part->data;
    if (follow->signed_job.key && (part->data.len || part->sealed.len) &&
        !log_part_unseal(arena, &follow->key, &follow->log_tag, (int)stream, part, text))
        return false;

    size_t known =
        MIN(follow->offsets[stream] - MIN(part->offset, follow->offsets[stream]), text->len);

    if (known)
        *text = blob_of(text->data + known, text->len - known);
    return true;
}

static void leave_attempt(struct context *context, struct follow *follow)
{
    if (follow->log_tag)
        follow->earlier =
            arena_copy(&context->arena, &(struct earlier_log){follow->log_tag, follow->earlier},
                       sizeof(struct earlier_log));
    follow->log_tag = 0;
}

/* The broker could announce a requeue, and then send the same attempt's log again. */
static bool is_repeated(const struct follow *follow)
{
    for (const struct earlier_log *each = follow->earlier; each; each = each->next)
        if (each->tag == follow->log_tag)
            return true;
    return false;
}

static bool copy_parts(struct context *context, struct arena *arena, struct follow *follow,
                       const LogData *data)
{
    if (data->serial != follow->serial && has_read(follow)) {
        log_line("job %" PRIu64 " was requeued; this is the log of its next attempt",
                 follow->ref->id);
        follow->has_earlier_output |= follow->offsets[STREAM_OUT] > 0;
        memset(follow->offsets, 0, sizeof(follow->offsets));
    }
    if (data->serial != follow->serial)
        leave_attempt(context, follow);
    if (*data->warning)
        log_line("%s", data->warning);
    follow->is_incomplete |= data->is_incomplete;
    follow->serial = data->serial;
    for (size_t i = 0; i < MIN(data->n_parts, STREAM_COUNT); i++) {
        const LogPart *part = data->parts[i];
        blob text;

        if (!read_part(follow, arena, i, part, &text))
            return fail_as_forged(context, follow, "altered");
        if (is_repeated(follow))
            return fail_as_forged(context, follow, "repeated");
        if (part->offset > follow->offsets[i]) {
            log_line("%" PRIu64 " bytes of the log are missing here%s",
                     part->offset - follow->offsets[i],
                     data->is_incomplete ? "" : ", since its node keeps only the end");
            follow->is_incomplete = true;
        }
        follow->offsets[i] = MAX(follow->offsets[i], part->offset);
        if (!copy_part(context, follow, i, text))
            return false;
    }
    return true;
}

/*
 * Whether to discard this reply and ask again, because the node that has the rest of the log is
 * unreachable and may come back.
 */
static bool waits_for_node(struct follow *follow, const LogData *data)
{
    bool has_begun = follow->is_pacing || follow->serial;

    if (!data->node_is_away || !has_begun) {
        follow->node_away_since_us = 0;
        return false;
    }
    if (!follow->node_away_since_us) {
        log_line("the rest of the output is on a node that is unreachable; waiting for it");
        follow->node_away_since_us = clock_steady_us();
    }
    return clock_steady_us() - follow->node_away_since_us <
           (data->job ? CLIENT_PATIENCE_US : EARLIER_NODE_PATIENCE_US);
}

/* A reader can be ahead of the ending, since a node that loses power can lose the end of a log. */
static bool reaches_ending(const struct follow *follow, const Ending *ending)
{
    return ending->id->serial == follow->serial &&
           (!follow->log_tag || follow->log_tag == ending->log_tag) &&
           follow->offsets[STREAM_OUT] >= ending->log_bytes[STREAM_OUT] &&
           follow->offsets[STREAM_ERR] >= ending->log_bytes[STREAM_ERR];
}

/*
 * Takes the last reply. A sealed log is known to be whole if it has the sizes in the job's ending.
 * Without an ending, as while the job runs, the node's end mark must show that.
 */
static bool finish_log(struct context *context, struct follow *follow, const LogData *data)
{
    const struct signed_job *job = &follow->signed_job;
    JobInfo *info = job_info_is_whole(data->job) ? codec_clone(&context->arena, data->job) : NULL;
    struct checked_ending checked = {0};

    if (info && !ending_check(job, &context->arena, info->record, &checked, &context->error))
        return false;
    if (checked.ending && !reaches_ending(follow, checked.ending))
        return fail_as_forged(context, follow, "cut or replaced");
    follow->job = info;
    if (checked.ending || follow->is_incomplete ||
        (job->key ? log_end_mark_verify(data->end_mark, &follow->key, follow->log_tag,
                                        follow->nonce, follow->offsets)
                  : follow->serial != 0))
        return true;
    if (has_read(follow)) {
        log_line("the job's node has not confirmed that this is all of the log");
        follow->is_incomplete = true;
    } else if (!info) {
        log_line("the job has not started; 'gpool logs -f' waits for it");
    }
    follow->has_no_log = !has_read(follow);
    return true;
}

bool follow_log(struct context *context, struct follow *follow)
{
    bool copied = true, more = true;

    context->client.patient = follow->wait;
    while (copied && more) {
        struct arena arena = {0};

        randombytes_buf(&follow->nonce, sizeof(follow->nonce));

        const LogData *data = ask_for_log(context, &arena, follow, follow->wait);

        if (data && follow->wait && waits_for_node(follow, data)) {
            copied = client_pause(&context->client, NODE_RETRY_MS) ||
                     FAIL(&context->error, "interrupted");
        } else {
            copied = data && copy_parts(context, &arena, follow, data);
            more = copied && !data->job && (follow->wait || data->more);
            copied = copied && (more || finish_log(context, follow, data));
        }
        arena_free(&arena);
    }
    /* A network filesystem may report a failed write only when the file is closed. */
    return copied && (close(dup(STDOUT_FILENO)) == 0 || fail_to_write(context, follow));
}

static void print_end_reason(const JobInfo *job)
{
    char reason[4 * NOTE_MOST_BYTES];

    text_escape(reason, sizeof(reason), job->record->reason);
    printf("gpool: job %" PRIu64 ": %s\n", job->id, reason);
}

int command_logs(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {{"follow", 'f', NULL, "keep printing until the job ends"}};
    static const struct usage usage = {
        "gpool logs",
        "[-f] ID",
        "Print a job's output. ID_INDEX means one task of an array.\n"
        "The exit status is 1 if part of the output cannot be read.",
        "gpool logs -f 12",
        flags,
        ARRAY_LEN(flags)};
    const char *wait = NULL;
    JobRef ref = job_ref_parse(&usage, flags_parse(&usage, argc, argv, &wait, 1, 1).words[0]);
    struct follow follow = {.ref = &ref, .wait = wait != NULL};
    const JobInfo *job = follow_start(context, &follow);

    if (!job || !follow_log(context, &follow))
        return context_fail(context);

    const JobRecord *record = follow.job ? follow.job->record : NULL;

    /*
     * If the supervisor could not write the end reason to the log, print it from the job's record.
     */
    if (record && *record->ended_by && !record->reason_logged && record->attempts)
        print_end_reason(follow.job);
    else if (record && (follow.has_no_log || strstr(record->reason, OUTPUT_IS_INCOMPLETE) ||
                        (*record->reason && !has_read(&follow))))
        job_log_end_reason(follow.job);
    group_counts_mention_log(context, &ref, job);
    if (!signed_job_is_proven(&follow.signed_job, &context->error))
        return context_fail(context);
    return follow.is_incomplete ||
                   (record && strstr(record->reason, OUTPUT_LOG_NAME OUTPUT_IS_INCOMPLETE))
               ? EXIT_FAILURE
               : EXIT_SUCCESS;
}
