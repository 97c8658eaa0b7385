/* A running job: its output, its time limit, and its last process. */
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "proto/model/job_socket.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/descendants.h"
#include "worker/libexec/supervisor/freezer.h"
#include "worker/libexec/supervisor/job.h"
#include "worker/libexec/supervisor/limits.h"
#include "worker/libexec/supervisor/stopwatch.h"
#include "worker/libexec/supervisor/watchdog.h"

#define TICK_US SECOND_US
/* What a job leaves behind, such as a `tee`, gets a moment to finish by itself. */
#define STRAGGLE_US (500 * MILLISECOND_US)
#define KILL_AGAIN_US (100 * MILLISECOND_US)
enum {
    OWN_ITEMS = 4,
    MOST_LAST_READS = 64,
    SHUTDOWN_PATIENCE_NS = 250 * 1000 * 1000
};

struct watch {
    int64_t deadline_us; /* of the next signal */
    int64_t tick_us, warning_us;
    int64_t idle_us; /* the job has not run for this long, so its limit and warning come later */
    uint32_t notices;
    bool obeyed, in_grace;     /* of a preemption */
    bool terminating, killing; /* SIGTERM has been sent; SIGKILL has */
    bool shutting_down;        /* the supervisor itself got SIGTERM */
};

void task_conclude(struct task *task, enum slot_phase phase, const char *format, ...)
{
    if (task->report.phase != SLOT_STARTED)
        return;
    task->report.phase = phase;
    FORMAT_INTO(task->report.reason, format);
}

/* The phase says "started" while the rest changes, so a kill leaves no half-written outcome. */
void task_save_report(const struct task *task, bool all_is_over)
{
    struct slot_report body = task->report;
    struct stopwatch_reading time = stopwatch_read();

    task->slot->report.phase = body.phase = SLOT_STARTED;
    body.ended_us = time.at_us;
    body.ran_us = time.ran_us;
    task->slot->frozen_us = time.paused_us;
    atomic_signal_fence(memory_order_seq_cst);
    task->slot->report = body;
    atomic_signal_fence(memory_order_seq_cst);
    task->slot->report.has_orphans = !all_is_over;
    atomic_signal_fence(memory_order_seq_cst);
    task->slot->report.phase = task->report.phase;
}

/* It leads the job's process group. 0 once it has ended, since its id may then be another's. */
static pid_t first_pid_of(const struct task *task)
{
    return task->report.exit_code < 0 ? task->report.job_pid : 0;
}

static void escalate(struct task *task, struct watch *watch)
{
    /* A frozen job gets no grace, since another attempt may be running. */
    watch->terminating |= stopwatch_read().is_paused;
    identity_pause();
    if (watch->terminating)
        job_cgroup_kill(task->cgroup->place);
    descendants_signal(watch->terminating ? SIGKILL : SIGTERM, first_pid_of(task));
    if (!watch->terminating)
        descendants_signal(SIGCONT, 0);
    door_hang_up_shells(&task->door);
    identity_resume();
    watch->killing = watch->terminating;
    task->was_killed |= watch->killing;
    watch->deadline_us = clock_steady_us() + (watch->terminating ? KILL_AGAIN_US : GRACE_US);
    watch->terminating = true;
}

static void terminate(struct task *task, struct watch *watch)
{
    if (!watch->terminating)
        escalate(task, watch);
}

static void send_signal(const struct task *task, int signal, enum signal_scope scope)
{
    pid_t first_pid = first_pid_of(task);
    struct proc first;

    if (scope == SCOPE_ALL)
        descendants_signal(signal, first_pid);
    /* srun passes on no signal of a supervisor's. */
    else if (scope == SCOPE_STEPS ||
             (first_pid && proc_read(first_pid, &first) && strcmp(first.name, STEP_PROGRAM) == 0))
        descendants_signal_steps(signal, task->order.script_arg > 0);
    else if (first_pid)
        signal_process(first_pid, signal);
}

static void send_warning(struct task *task, struct watch *watch)
{
    watch->warning_us = NEVER_US;
    send_signal(task, (int)task->order.signal,
                task->order.signals_only_first ? SCOPE_FIRST : SCOPE_STEPS);
}

/* They wait while the job is frozen, which a SIGCONT could undo. */
static void pass_on_signals(struct task *task)
{
    if (stopwatch_read().is_paused)
        return;
    for (int scope = 0; scope < SCOPE_COUNT; scope++)
        for (uint64_t due = atomic_exchange(&task->slot->claim.signals[scope], 0); due;
             due &= due - 1)
            send_signal(task, __builtin_ctzll(due) + 1, (enum signal_scope)scope);
}

static void preempt(struct task *task, struct watch *watch, uint32_t grace_s)
{
    int64_t limit_us = watch->deadline_us;

    if (task->order.signal) {
        send_warning(task, watch);
    } else {
        escalate(task, watch);
        limit_us = MAX(limit_us, watch->deadline_us);
    }
    watch->deadline_us = MIN(limit_us, clock_steady_us() + grace_s * SECOND_US);
}

static void pass_on_notice(struct task *task, struct watch *watch)
{
    const struct slot_claim *claim = &task->slot->claim;

    if (watch->notices == claim->notices)
        return;
    watch->notices = claim->notices;
    output_note(&task->outputs[task->order.separate_stderr], "job %" PRIu64 ": %.*s",
                task->order.id.job_id, (int)sizeof(claim->notice), claim->notice);
}

static void obey_stop(struct task *task, struct watch *watch)
{
    const struct slot_claim *claim = &task->slot->claim;

    if (watch->in_grace && !claim->stop_grace_s) {
        watch->in_grace = false;
        watch->deadline_us = MIN(watch->deadline_us, clock_steady_us() + GRACE_US);
        terminate(task, watch);
    }
    if (claim->stop_phase == SLOT_EMPTY || watch->obeyed)
        return;
    watch->obeyed = true;
    task_conclude(task, claim->stop_phase, "%.*s", (int)sizeof(claim->stop_reason),
                  claim->stop_reason);
    watch->in_grace = claim->stop_grace_s && !watch->terminating && !stopwatch_read().is_paused;
    if (watch->in_grace)
        preempt(task, watch, claim->stop_grace_s);
    else
        terminate(task, watch);
}

static void note_shutdown(struct task *task)
{
    task_conclude(task, SLOT_INTERRUPTED, "its supervisor on node %s got SIGTERM, as at a shutdown",
                  task->texts[ORDER_NODE]);
}

/* Waits for a moment. */
static bool receives_sigterm(void)
{
    sigset_t term;

    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    return sigtimedwait(&term, NULL, &(struct timespec){0, SHUTDOWN_PATIENCE_NS}) == SIGTERM;
}

bool task_has_lease(const struct task *task, struct error *error)
{
    return clock_steady_us() < lease_freeze_us(task->slot->claim.contact_us, task->order.lease_s) ||
           FAIL(error, "its lease ran out before it started, since the broker was out of reach");
}

static bool check_input(struct task *task)
{
    if (!input_is_abandoned(&task->door.input, task->slot->claim.contact_us))
        return false;
    task_conclude(task, SLOT_STOPPED,
                  "it was waiting for standard input, and the command that was sending it is gone");
    return true;
}

static void note_time_limit(struct task *task)
{
    task_conclude(task, SLOT_TIMED_OUT, "reached its time limit of %s, and node %s stopped it",
                  format_duration(task->order.time_limit_s).text, task->texts[ORDER_NODE]);
}

/* The causes that come before its own exit status. */
static void find_outside_cause(struct task *task, struct watch *watch, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - SIGNAL_EXIT_BASE;

    limits_check_memory(task);
    if (watchdog_has_acted()) {
        task->was_killed = true;
        obey_stop(task, watch);
        note_time_limit(task);
    }
    /* A shutdown signals the job and its supervisor in either order. */
    if (signal == SIGTERM && task->report.phase == SLOT_STARTED && !watch->shutting_down)
        watch->shutting_down = receives_sigterm();
    if (watch->shutting_down)
        note_shutdown(task);
    if (signal == SIGKILL)
        limits_explain_kill(task);
}

static void note_exit(struct task *task, struct watch *watch, int status)
{
    find_outside_cause(task, watch, status);
    if (WIFSIGNALED(status)) {
        task->report.exit_code = SIGNAL_EXIT_BASE + WTERMSIG(status);
        task_conclude(task, SLOT_EXITED, "killed by signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    } else if ((task->report.exit_code = WEXITSTATUS(status)) == EXIT_NOT_FOUND) {
        task_conclude(task, SLOT_EXITED,
                      "exit code 127, which means that a command was not found on node %s; check "
                      "its name, and that its module or environment is loaded there",
                      task->texts[ORDER_NODE]);
    } else if (task->report.exit_code) {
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
    struct rusage used;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &used)) > 0) {
        meter_add_reaped(&task->meter, &used);
        door_note_exit(&task->door, pid,
                       WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status)
                                           : WEXITSTATUS(status));
        if (pid == task->report.job_pid && task->report.exit_code < 0)
            note_exit(task, watch, status);
    }
    return pid == 0;
}

/* Returns whether any process is left. A job that has already exited keeps its own outcome. */
static bool hear_signals(struct task *task, struct watch *watch, int signals_fd)
{
    struct signalfd_siginfo signals[8];
    ssize_t got = read(signals_fd, signals, sizeof(signals));

    for (ssize_t i = 0; i < got / (ssize_t)sizeof(*signals); i++)
        watch->shutting_down |= signals[i].ssi_signo == SIGTERM;
    if (!reap(task, watch))
        return false;
    /* Ending the rest can take a while, and the outcome must not depend on living through that. */
    if (task->report.exit_code >= 0)
        task_save_report(task, false);
    pass_on_notice(task, watch);
    pass_on_signals(task);
    door_open_if_wanted(task);
    obey_stop(task, watch);
    if (watch->shutting_down) {
        note_shutdown(task);
        terminate(task, watch);
    }
    return true;
}

static void put_off(int64_t *time_us, int64_t span_us)
{
    if (*time_us != NEVER_US)
        *time_us += span_us;
}

/* Returns when to call it again. */
static int64_t keep_time(struct task *task, struct watch *watch)
{
    int64_t now_us = clock_steady_us();
    struct stopwatch_reading time = stopwatch_read();
    /* It has been frozen, or has ended while the supervisor was stuck. */
    int64_t idle_us = time.paused_us + MAX(now_us - time.at_us, 0);

    if (task->report.phase == SLOT_STARTED) {
        put_off(&watch->deadline_us, idle_us - watch->idle_us);
        put_off(&watch->warning_us, idle_us - watch->idle_us);
    } else if (time.is_paused && !watch->killing) {
        escalate(task, watch);
    }
    watch->idle_us = idle_us;
    if (now_us >= watch->warning_us)
        send_warning(task, watch);
    if (now_us >= watch->tick_us) {
        watch->tick_us = now_us + TICK_US;
        /* So that the time is known even if the node loses power. */
        task->slot->report.ended_us = time.at_us;
        task->slot->report.ran_us = time.ran_us;
        task->slot->frozen_us = time.paused_us;
        pass_on_signals(task);
        meter_tick(&task->meter);
        limits_check_processes(task);
        /* An old cgroup's kernel kills one process, and leaves the rest to wait for it. */
        if (limits_check_memory(task) || check_input(task))
            terminate(task, watch);
    }
    if (now_us >= watch->deadline_us) {
        note_time_limit(task);
        escalate(task, watch);
    }
    if (time.is_paused && !watch->killing)
        return watch->tick_us;
    return MIN(MIN(watch->deadline_us, watch->tick_us), watch->warning_us);
}

void task_watch(struct task *task, int signals_fd)
{
    int64_t now_us = task->began_us, limit_us = task->order.time_limit_s * SECOND_US;
    struct watch watch = {limit_us ? now_us + limit_us : NEVER_US, now_us + TICK_US, NEVER_US};
    int tie[2] = {-1, -1};

    /* Not at once, or it would come before the job can catch it. */
    if (task->order.signal && limit_us)
        watch.warning_us = now_us + MAX(limit_us - task->order.signal_lead_s * SECOND_US,
                                        MIN(limit_us / 2, TICK_US));
    stopwatch_start(task->began_us);
    watchdog_arm(task->order.lease_s, task->order.time_limit_s);
    if (task->order.lease_s)
        freezer_tie_group(task->report.job_pid, tie);
    obey_stop(task, &watch);
    door_open_if_wanted(task);
    for (;;) {
        int64_t back_us = keep_time(task, &watch);
        struct pollfd items[OWN_ITEMS + DOOR_POLL_ITEMS] = {output_poll_item(task, 0),
                                                            output_poll_item(task, 1),
                                                            {signals_fd, POLLIN},
                                                            {task->counter->fd, POLLIN}};
        /* A shell would be a running process of a frozen job. */
        int door_items =
            stopwatch_read().is_paused ? 0 : door_poll_items(&task->door, items + OWN_ITEMS);

        watchdog_promise(back_us);
        poll(items, OWN_ITEMS + (nfds_t)door_items, clock_timeout_ms(back_us));
        door_serve(task, items + OWN_ITEMS, door_items);
        for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
            if (items[i].revents)
                output_pump(&task->outputs[i]);
        if (items[3].revents)
            counter_serve(task->counter, task->order.uid, task->credential,
                          task->order.credential_bytes);
        if (items[2].revents && !hear_signals(task, &watch, signals_fd))
            break;
    }
    stopwatch_stop();
    watchdog_disarm();
    close_once(&tie[0]);
    close_once(&tie[1]);
    /* Bounded, since the job may have handed the pipe to a process outside it. */
    for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
        for (int reads = 0; reads < MOST_LAST_READS && output_pump(&task->outputs[i]); reads++)
            continue;
}
