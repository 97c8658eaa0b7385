/* gpool logs, and the streaming that gpool run shares with it. */
#include "tools/gpool/follow.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

/* In pieces that a pipe takes at once, so that a reader that stalls cannot hold up a signal. */
static bool copy_part(struct context *context, struct follow *follow, size_t stream, blob data)
{
    struct pollfd items[] = {{stream == STREAM_OUT ? STDOUT_FILENO : STDERR_FILENO, POLLOUT},
                             {context->client.interrupt_fd, POLLIN}};

    for (size_t done = 0; done < data.len; done += PIPE_BUF) {
        size_t size = MIN(data.len - done, PIPE_BUF);

        poll(items, ARRAY_LEN(items), -1);
        context->client.interrupted = items[1].revents;
        if (context->client.interrupted)
            return FAIL(&context->error, "interrupted");
        follow->output_failed = !write_all(items[0].fd, data.data + done, size);
        if (follow->output_failed)
            return FAIL(&context->error, "cannot write the output: %s", strerror(errno));
        follow->offsets[stream] += size;
    }
    return true;
}

static bool copy_parts(struct context *context, struct follow *follow, const LogData *data)
{
    if (*data->warning)
        log_line("%s", data->warning);
    if (data->serial != follow->serial &&
        (follow->offsets[STREAM_OUT] || follow->offsets[STREAM_ERR])) {
        log_line("job %" PRIu64 " was requeued; this is the log of its next attempt",
                 follow->ref->id);
        memset(follow->offsets, 0, sizeof(follow->offsets));
    }
    follow->serial = data->serial;
    for (size_t i = 0; i < MIN(data->n_parts, STREAM_COUNT); i++) {
        const LogPart *part = data->parts[i];

        if (part->offset > follow->offsets[i])
            log_line("warning: %" PRIu64 " bytes of the log are skipped here",
                     part->offset - follow->offsets[i]);
        follow->offsets[i] = part->offset;
        if (!copy_part(context, follow, i, part->data))
            return false;
    }
    return true;
}

bool follow_log(struct context *context, struct follow *follow)
{
    struct client *client = context_client(context);
    LogQuery query = LOG_QUERY__INIT;
    bool copied = client != NULL, more = true;

    query.job = follow->ref;
    query.follow = follow->wait;
    query.n_offsets = STREAM_COUNT;
    query.offsets = follow->offsets;
    context->client.patient = follow->wait;
    while (copied && more) {
        query.serial = follow->serial;

        struct arena arena = {0};
        const Message *reply = client_ask(client, &arena, MESSAGE_OF(READ_LOG, read_log, &query),
                                          MESSAGE__BODY_LOG, &context->error);

        copied = reply && copy_parts(context, follow, reply->log);
        if (copied && job_info_is_whole(reply->log->job))
            follow->job = codec_clone(&context->arena, reply->log->job);
        more = copied && !reply->log->job && (follow->wait || reply->log->more);
        arena_free(&arena);
    }
    return copied;
}

static void print_ending(const JobInfo *job)
{
    char reason[4 * NOTE_MOST_BYTES];

    text_escape(reason, sizeof(reason), job->record->reason);
    printf("gpool: job %" PRIu64 ": %s\n", job->id, reason);
}

int command_logs(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {{"follow", 'f', NULL, "keep printing until the job ends"}};
    static const struct usage usage = {
        "gpool logs",       "[-f] ID", "Print a job's output. ID_INDEX names one task of an array.",
        "gpool logs -f 12", flags,     ARRAY_LEN(flags)};
    const char *wait = NULL;
    JobRef ref = job_ref_parse(&usage, flags_parse(&usage, argc, argv, &wait, 1, 1).words[0]);
    struct follow follow = {.ref = &ref, .wait = wait != NULL};

    if (!follow_log(context, &follow))
        return context_fail(context);

    const JobRecord *record = follow.job ? follow.job->record : NULL;

    /* Where no supervisor could write how it ended, the record says it. */
    if (record && *record->ended_by && !record->reason_logged && record->attempts)
        print_ending(follow.job);
    else if (record && *record->reason &&
             (strstr(record->reason, " is incomplete: ") ||
              (!follow.offsets[STREAM_OUT] && !follow.offsets[STREAM_ERR])))
        job_log_ending(follow.job);
    return EXIT_SUCCESS;
}
