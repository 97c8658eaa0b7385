#include "broker/hooks.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/program.h"
#include "base/units.h"
#include "broker/describer.h"

enum {
    MOST_WAITING = 300000,
    MOST_PER_STEP = 64
};
#define RETRY_US (100 * MILLISECOND_US)
#define RESTART_US (10 * SECOND_US)

enum event {
    EVENT_START,
    EVENT_END,
    EVENT_REQUEUE
};

/* NULL if it asks for none. */
static const Mail *mail_of(struct broker *broker, uint64_t job_id)
{
    struct stored_submission submission;

    return submission_of_job(broker->store, &broker->arena, job_id, &submission)
               ? submission_spec(broker->store, &broker->arena, &submission, job_id)->mail
               : NULL;
}

/* As in Slurm, an array is told of as one job, unless it asks for more. */
static bool mail_is_due(const Mail *mail, const JobInfo *job, enum event event,
                        const struct hook_call *call)
{
    bool is_alone = !job->in_array || mail->for_each_task;
    JobState state = job->record->state;

    if (event == EVENT_START)
        return mail->at_start && (is_alone || job->id == job->group_id);
    if (event == EVENT_REQUEUE)
        return mail->at_requeue;
    if (mail->at_time_limit && state == JOB_STATE__TIMEOUT)
        return true;
    return (is_alone || call->is_last_end) &&
           (mail->at_end || (mail->at_failure &&
                             (is_alone ? state != JOB_STATE__COMPLETED : call->group_has_failed)));
}

static bool describe(struct broker *broker, const struct hook_call *call, enum event event,
                     struct buffer *out)
{
    static char *const names[] = {"start", "end", "requeue"};
    HookCall message = HOOK_CALL__INIT;
    const Mail *mail = mail_of(broker, call->job_id);

    message.command = (char *)broker->config.hook;
    message.event = names[event];
    message.job = jobs_describe(broker, call->job_id);
    if (!message.job)
        return false;
    if (mail && mail_is_due(mail, message.job, event, call))
        message.mail_to = *mail->address ? mail->address : message.job->user;
    message.array_has_failed = call->group_has_failed && message.job->in_array;
    codec_append(out, &message);
    return true;
}

static struct hook_call *add_call(struct broker *broker, uint64_t job_id)
{
    struct hooks *hooks = &broker->hooks;

    if (!broker->config.hook)
        return NULL;
    if (hooks->calls.len - hooks->first >= MOST_WAITING) {
        if (!hooks->dropped++)
            log_line("warning: the hook is %d events behind, so further ones are dropped",
                     MOST_WAITING);
        return NULL;
    }
    VEC_PUSH(hooks->calls, (struct hook_call){job_id});
    return &hooks->calls.items[hooks->calls.len - 1];
}

void hooks_note_start(struct broker *broker, uint64_t job_id)
{
    struct hook_call *call = add_call(broker, job_id);

    if (call)
        describe(broker, call, EVENT_START, &call->described);
}

void hooks_note_end(struct broker *broker, uint64_t job_id)
{
    add_call(broker, job_id);
}

void hooks_note_last_end(struct broker *broker, uint64_t submission_id)
{
    struct hooks *hooks = &broker->hooks;
    const struct submission *submission = core_submission_from(&broker->core, submission_id);

    if (!submission || submission->id != submission_id || hooks->dropped)
        return;
    for (size_t i = hooks->calls.len; broker->config.hook && i-- > hooks->first;) {
        struct hook_call *call = &hooks->calls.items[i];

        if (call->job_id - submission_id < submission->job_count) {
            call->is_last_end = true;
            call->group_has_failed = submission->first_failure != 0;
            return;
        }
    }
}

void hooks_note_requeue(struct broker *broker, uint64_t job_id)
{
    const Mail *mail = broker->config.hook ? mail_of(broker, job_id) : NULL;
    struct hook_call *call = mail && mail->at_requeue ? add_call(broker, job_id) : NULL;

    if (call)
        describe(broker, call, EVENT_REQUEUE, &call->described);
}

static bool start_runner(struct hooks *hooks, struct error *error)
{
    struct path program;
    int pair[2];

    if (!program_find("gpool-hook", &program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(error, "cannot make a socket: %s", strerror(errno));

    pid_t pid = program_start((char *[]){program.text, (char *)hooks->state, NULL},
                              (int[]){pair[1], -1, STDERR_FILENO}, 3, error);

    close(pair[1]);
    if (pid < 0) {
        close(pair[0]);
        return false;
    }
    hooks->pid = pid;
    hooks->fd = pair[0];
    return true;
}

/* Returns whether the call is done with. */
static bool hand_over(struct broker *broker, struct hook_call *call)
{
    struct hooks *hooks = &broker->hooks;
    struct buffer end = {0};
    const struct buffer *bytes = call->described.len ? &call->described : &end;
    bool is_due =
        broker->config.hook && (call->described.len || describe(broker, call, EVENT_END, &end));
    int cause = is_due && send(hooks->fd, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL) < 0
                    ? errno
                    : 0;

    buffer_free(&end);
    if (cause == EPIPE || cause == ECONNRESET) {
        log_line("warning: gpool-hook has ended, with the events that it held");
        close(hooks->fd);
        waitpid(hooks->pid, NULL, 0);
        hooks->pid = 0;
        return false;
    }
    if (cause && cause != EAGAIN)
        log_line("warning: the hook misses job %" PRIu64 ": %s", call->job_id, strerror(cause));
    return cause != EAGAIN;
}

static void forget_done(struct hooks *hooks)
{
    size_t left = hooks->calls.len - hooks->first;

    if (hooks->first < left)
        return;
    memmove(hooks->calls.items, hooks->calls.items + hooks->first, left * sizeof(struct hook_call));
    hooks->calls.len = left;
    hooks->first = 0;
    if (!left && hooks->dropped) {
        log_line("warning: the hook has missed %" PRIu64 " events", hooks->dropped);
        hooks->dropped = 0;
    }
}

int64_t hooks_deliver(struct broker *broker)
{
    struct hooks *hooks = &broker->hooks;
    struct error error;
    int count = 0;

    if (!hooks->calls.len)
        return NEVER_US;
    if (clock_steady_us() < hooks->next_try_us)
        return hooks->next_try_us;
    if (!hooks->pid && !start_runner(hooks, &error)) {
        log_line("warning: cannot run the hook: %s", error.text);
        return hooks->next_try_us = clock_steady_us() + RESTART_US;
    }
    for (; count < MOST_PER_STEP && hooks->first < hooks->calls.len &&
           hand_over(broker, &hooks->calls.items[hooks->first]);
         count++)
        buffer_free(&hooks->calls.items[hooks->first++].described);
    arena_free(&broker->arena);
    forget_done(hooks);
    if (!hooks->calls.len)
        return NEVER_US;
    return hooks->next_try_us = clock_steady_us() + (count < MOST_PER_STEP ? RETRY_US : 0);
}

void hooks_free(struct hooks *hooks)
{
    size_t left = hooks->calls.len - hooks->first;

    if (left)
        log_line("warning: the hook misses the last %zu event%s", left, plural(left));
    VEC_EACH (call, hooks->calls)
        buffer_free(&call->described);
    VEC_FREE(hooks->calls);
    /* It finishes those that it has been sent. */
    if (hooks->pid)
        close(hooks->fd);
    *hooks = (struct hooks){0};
}
