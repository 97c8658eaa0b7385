/* A running job: its output, its time limit, and its last process. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "worker/supervisor/descendants.h"
#include "worker/supervisor/identity.h"
#include "worker/supervisor/task.h"

#define GRACE_US (10 * SECOND_US)
/* What a job leaves behind, such as a `tee`, gets a moment to finish by itself. */
#define STRAGGLE_US (500 * MILLISECOND_US)
#define KILL_AGAIN_US (100 * MILLISECOND_US)
enum {
    SIGNAL_EXIT_BASE = 128,
    MOST_LAST_READS = 64
};

struct watch {
    int64_t deadline_us; /* of the next signal */
    bool terminating;    /* SIGTERM has been sent */
};

void task_conclude(struct task *task, enum slot_phase phase, const char *format, ...)
{
    va_list args;

    if (task->report.phase != SLOT_STARTED)
        return;
    task->report.phase = phase;
    va_start(args, format);
    vsnprintf(task->report.reason, sizeof(task->report.reason), format, args);
    va_end(args);
}

static void escalate(struct watch *watch)
{
    identity_pause();
    descendants_signal(watch->terminating ? SIGKILL : SIGTERM);
    if (!watch->terminating)
        descendants_signal(SIGCONT);
    identity_resume();
    watch->deadline_us = clock_steady_us() + (watch->terminating ? KILL_AGAIN_US : GRACE_US);
    watch->terminating = true;
}

static void obey_stop(struct task *task, struct watch *watch)
{
    struct slot_claim claim = task->slot->claim;

    if (watch->terminating || !*claim.stop_reason)
        return;
    task_conclude(task, SLOT_STOPPED, "%.*s", (int)sizeof(claim.stop_reason), claim.stop_reason);
    escalate(watch);
}

static void note_exit(struct task *task, struct watch *watch, int status)
{
    if (WIFSIGNALED(status)) {
        task->report.exit_code = SIGNAL_EXIT_BASE + WTERMSIG(status);
        task_conclude(task, SLOT_EXITED, "killed by signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    } else if ((task->report.exit_code = WEXITSTATUS(status))) {
        task_conclude(task, SLOT_EXITED, "exit code %d", WEXITSTATUS(status));
    } else {
        task_conclude(task, SLOT_EXITED, "%s", "");
    }
    if (!watch->terminating)
        watch->deadline_us = clock_steady_us() + STRAGGLE_US;
}

/* Returns whether any process is left. */
static bool reap(struct task *task, struct watch *watch)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == task->report.job_pid && task->report.exit_code < 0)
            note_exit(task, watch, status);
    return pid == 0;
}

/* Returns whether any process is left. A job that has already exited keeps its own outcome. */
static bool hear_signals(struct task *task, struct watch *watch, int signals_fd)
{
    struct signalfd_siginfo signals[8];
    ssize_t got = read(signals_fd, signals, sizeof(signals));

    if (!reap(task, watch))
        return false;
    for (ssize_t i = 0; i < got / (ssize_t)sizeof(*signals); i++) {
        if (signals[i].ssi_signo == SUPERVISOR_NUDGE) {
            obey_stop(task, watch);
        } else if (signals[i].ssi_signo == SIGTERM && !watch->terminating) {
            task_conclude(task, SLOT_INTERRUPTED, "its supervisor got SIGTERM, as at a shutdown");
            escalate(watch);
        }
    }
    return true;
}

void task_watch(struct task *task, int signals_fd)
{
    uint32_t limit_s = task->order.time_limit_s;
    struct watch watch = {limit_s ? clock_steady_us() + limit_s * SECOND_US : NEVER_US};

    obey_stop(task, &watch);
    for (;;) {
        struct pollfd items[] = {{task->outputs[0].pipe[0], POLLIN},
                                 {task->outputs[1].pipe[0], POLLIN},
                                 {signals_fd, POLLIN}};

        poll(items, ARRAY_LEN(items), clock_timeout_ms(watch.deadline_us));
        for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
            if (items[i].revents)
                output_pump(&task->outputs[i]);
        if (items[2].revents && !hear_signals(task, &watch, signals_fd))
            break;
        if (clock_steady_us() >= watch.deadline_us) {
            task_conclude(task, SLOT_TIMED_OUT, "reached its time limit of %s",
                          format_duration(limit_s).text);
            escalate(&watch);
        }
    }
    /* Bounded, since the job may have handed the pipe to a process outside it. */
    for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
        for (int reads = 0; reads < MOST_LAST_READS && output_pump(&task->outputs[i]); reads++)
            continue;
}
