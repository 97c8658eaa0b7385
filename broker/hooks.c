#include "broker/hooks.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/units.h"
#include "broker/jobs.h"

enum {
    MOST_WAITING = 300000,
    MOST_PER_STEP = 64
};
#define RETRY_US (100 * MILLISECOND_US)
#define RESTART_US (10 * SECOND_US)

static bool describe(struct broker *broker, uint64_t job_id, const char *event, struct buffer *out)
{
    HookCall call = HOOK_CALL__INIT;

    call.command = (char *)broker->config.hook;
    call.event = (char *)event;
    call.job = jobs_describe(broker, job_id);
    if (call.job)
        codec_append(out, &call);
    return call.job != NULL;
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
        describe(broker, job_id, "start", &call->start);
}

void hooks_note_end(struct broker *broker, uint64_t job_id)
{
    add_call(broker, job_id);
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
    const struct buffer *bytes = call->start.len ? &call->start : &end;
    bool is_due =
        broker->config.hook && (call->start.len || describe(broker, call->job_id, "end", &end));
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
        buffer_free(&hooks->calls.items[hooks->first++].start);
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
        buffer_free(&call->start);
    VEC_FREE(hooks->calls);
    /* It finishes those that it has been sent. */
    if (hooks->pid)
        close(hooks->fd);
    *hooks = (struct hooks){0};
}
