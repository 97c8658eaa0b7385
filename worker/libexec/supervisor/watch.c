#include "worker/libexec/supervisor/watch.h"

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
#include "worker/libexec/supervisor/limits.h"
#include "worker/libexec/supervisor/stopwatch.h"
#include "worker/libexec/supervisor/watchdog.h"

#define TICK_US SECOND_US
/* The processes that outlive the first, such as a `tee`, get this long to finish by themselves. */
#define LINGER_US (500 * MILLISECOND_US)
#define KILL_AGAIN_US (100 * MILLISECOND_US)
enum {
    OWN_ITEMS = 4,
    MOST_LAST_READS = 64,
    SHUTDOWN_TIMEOUT_NS = 250 * 1000 * 1000
};

struct watch {
    int64_t deadline_us; /* when to send the next SIGTERM or SIGKILL */
    int64_t tick_us, warning_us;
    int64_t idle_us; /* time in which the job did not run, which delays its limit and warning */
    uint32_t notices;
    bool obeyed, in_grace;     /* the worker's stop has been acted on; a preemption's grace runs */
    bool terminating, killing; /* SIGTERM has been sent; SIGKILL has been sent */
    bool shutting_down;        /* the supervisor itself got SIGTERM */
};

/*
 * The first process leads the job's process group. Returns 0 once it has exited, since its pid may
 * then be reused.
 */
static pid_t first_pid_of(const struct job *job)
{
    return job->report.exit_code < 0 ? job->report.job_pid : 0;
}

/* Sends SIGTERM at the first call, and SIGKILL at each later one. */
static void escalate(struct job *job, struct watch *watch)
{
    /* A frozen job gets no grace, since another attempt may be running. */
    watch->terminating |= stopwatch_read().is_paused;
    credentials_raise();
    if (watch->terminating)
        job_cgroup_kill(job->cgroup->paths);
    descendants_signal(watch->terminating ? SIGKILL : SIGTERM, first_pid_of(job));
    if (!watch->terminating)
        descendants_signal(SIGCONT, 0);
    terminals_hang_up_shells(&job->terminals);
    credentials_lower();
    watch->killing = watch->terminating;
    job->was_killed |= watch->killing;
    watch->deadline_us = clock_steady_us() + (watch->terminating ? KILL_AGAIN_US : GRACE_US);
    watch->terminating = true;
}

static void terminate(struct job *job, struct watch *watch)
{
    if (!watch->terminating)
        escalate(job, watch);
}

static void send_signal(const struct job *job, int signal, enum signal_scope scope)
{
    pid_t first_pid = first_pid_of(job);
    struct proc first;

    if (scope == SCOPE_ALL)
        descendants_signal(signal, first_pid);
    /* srun does not forward a supervisor's signals, so its steps get them directly. */
    else if (scope == SCOPE_STEPS ||
             (first_pid && procfs_read(first_pid, &first) && strcmp(first.name, STEP_PROGRAM) == 0))
        descendants_signal_steps(signal, job->spec->script_argument > 0);
    else if (first_pid)
        signal_process(first_pid, signal);
}

static void send_warning(struct job *job, struct watch *watch)
{
    watch->warning_us = NEVER_US;
    send_signal(job, (int)job->spec->signal,
                job->spec->signals_only_first ? SCOPE_FIRST : SCOPE_STEPS);
}

/* Signals are held back while the job is frozen, since a SIGCONT could thaw it. */
static void forward_signals(struct job *job)
{
    if (stopwatch_read().is_paused)
        return;
    for (int scope = 0; scope < SCOPE_COUNT; scope++)
        for (uint64_t due = atomic_exchange(&job->status->control.signals[scope], 0); due;
             due &= due - 1)
            send_signal(job, __builtin_ctzll(due) + 1, (enum signal_scope)scope);
}

static void preempt(struct job *job, struct watch *watch, uint32_t grace_s)
{
    int64_t limit_us = watch->deadline_us;

    if (job->spec->signal) {
        send_warning(job, watch);
    } else {
        escalate(job, watch);
        limit_us = MAX(limit_us, watch->deadline_us);
    }
    watch->deadline_us = MIN(limit_us, clock_steady_us() + grace_s * SECOND_US);
}

static void forward_notice(struct job *job, struct watch *watch)
{
    const struct status_control *control = &job->status->control;

    if (watch->notices == control->notices)
        return;
    watch->notices = control->notices;
    output_note(job_notes(job), "job %" PRIu64 ": %.*s", job->spec->job_id,
                (int)sizeof(control->notice), control->notice);
}

static void obey_stop(struct job *job, struct watch *watch)
{
    const struct status_control *control = &job->status->control;

    if (watch->in_grace && !control->stop_grace_s) {
        watch->in_grace = false;
        watch->deadline_us = MIN(watch->deadline_us, clock_steady_us() + GRACE_US);
        terminate(job, watch);
    }
    if (control->stop_phase == STATUS_NONE || watch->obeyed)
        return;
    watch->obeyed = true;
    job_conclude(job, control->stop_phase, "%.*s", (int)sizeof(control->stop_reason),
                 control->stop_reason);
    watch->in_grace = control->stop_grace_s && !watch->terminating && !stopwatch_read().is_paused;
    if (watch->in_grace)
        preempt(job, watch, control->stop_grace_s);
    else
        terminate(job, watch);
}

static void note_shutdown(struct job *job)
{
    job_conclude(job, STATUS_INTERRUPTED, "its supervisor on node %s got SIGTERM, as at a shutdown",
                 job->spec->node);
}

/* Waits briefly for a SIGTERM to the supervisor. */
static bool receives_sigterm(void)
{
    sigset_t term;

    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    return sigtimedwait(&term, NULL, &(struct timespec){0, SHUTDOWN_TIMEOUT_NS}) == SIGTERM;
}

static bool check_input(struct job *job)
{
    if (!input_is_abandoned(&job->terminals.input, job->status->control.contact_us))
        return false;
    job_conclude(job, STATUS_STOPPED,
                 "it was waiting for standard input, and the command that was sending it is gone");
    return true;
}

static void note_time_limit(struct job *job)
{
    job_conclude(job, STATUS_TIMED_OUT, "reached its time limit of %s, and node %s stopped it",
                 format_duration(job->spec->time_limit_s).text, job->spec->node);
}

/* Looks for a cause of the job's end that matters more than its exit status. */
static void find_outside_cause(struct job *job, struct watch *watch, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - SIGNAL_EXIT_BASE;

    limits_check_memory(job);
    if (watchdog_has_acted()) {
        job->was_killed = true;
        obey_stop(job, watch);
        note_time_limit(job);
    }
    /* A shutdown signals the job and its supervisor in either order. */
    if (signal == SIGTERM && job->report.phase == STATUS_STARTED && !watch->shutting_down)
        watch->shutting_down = receives_sigterm();
    if (watch->shutting_down)
        note_shutdown(job);
    if (signal == SIGKILL)
        limits_explain_kill(job);
}

static void note_exit(struct job *job, struct watch *watch, int status)
{
    find_outside_cause(job, watch, status);
    if (WIFSIGNALED(status)) {
        job->report.exit_code = SIGNAL_EXIT_BASE + WTERMSIG(status);
        job_conclude(job, STATUS_EXITED, "killed by signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    } else if ((job->report.exit_code = WEXITSTATUS(status)) == EXIT_NOT_FOUND) {
        job_conclude(job, STATUS_EXITED,
                     "exit code 127, which means that a command was not found on node %s; check "
                     "its name, and that its module or environment is loaded there",
                     job->spec->node);
    } else if (job->report.exit_code) {
        job_conclude(job, STATUS_EXITED, "exit code %d", WEXITSTATUS(status));
    } else {
        job_conclude(job, STATUS_EXITED, "%s", "");
    }
    if (!watch->terminating)
        watch->deadline_us = clock_steady_us() + LINGER_US;
}

/* Returns whether any process is left. */
static bool reap(struct job *job, struct watch *watch)
{
    struct rusage used;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &used)) > 0) {
        usage_add_reaped(&job->tracker, &used);
        terminals_note_exit(&job->terminals, pid,
                            WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status)
                                                : WEXITSTATUS(status));
        if (pid == job->report.job_pid && job->report.exit_code < 0)
            note_exit(job, watch, status);
    }
    return pid == 0;
}

/* Returns whether any process is left. A job that has already exited keeps its own outcome. */
static bool handle_signals(struct job *job, struct watch *watch, int signals_fd)
{
    struct signalfd_siginfo signals[8];
    ssize_t got = read(signals_fd, signals, sizeof(signals));

    for (ssize_t i = 0; i < got / (ssize_t)sizeof(*signals); i++)
        watch->shutting_down |= signals[i].ssi_signo == SIGTERM;
    if (!reap(job, watch))
        return false;
    /* The outcome is saved early, in case the supervisor dies while it ends the other processes. */
    if (job->report.exit_code >= 0)
        job_save_report(job, false);
    forward_notice(job, watch);
    forward_signals(job);
    terminals_open_if_wanted(job);
    obey_stop(job, watch);
    if (watch->shutting_down) {
        note_shutdown(job);
        terminate(job, watch);
    }
    return true;
}

static void postpone(int64_t *time_us, int64_t span_us)
{
    if (*time_us != NEVER_US)
        *time_us += span_us;
}

/* Acts on the timers that are due. Returns the steady time at which to call it again. */
static int64_t run_timers(struct job *job, struct watch *watch)
{
    int64_t now_us = clock_steady_us();
    struct stopwatch_reading time = stopwatch_read();
    /* The job did not run while it was frozen, or if it ended while the supervisor was stuck. */
    int64_t idle_us = time.paused_us + MAX(now_us - time.at_us, 0);

    if (job->report.phase == STATUS_STARTED) {
        postpone(&watch->deadline_us, idle_us - watch->idle_us);
        postpone(&watch->warning_us, idle_us - watch->idle_us);
    } else if (time.is_paused && !watch->killing) {
        escalate(job, watch);
    }
    watch->idle_us = idle_us;
    if (now_us >= watch->warning_us)
        send_warning(job, watch);
    if (now_us >= watch->tick_us) {
        watch->tick_us = now_us + TICK_US;
        /* The run time is saved each second, so that it is known even if the node loses power. */
        job->status->report.ended_us = time.at_us;
        job->status->report.ran_us = time.ran_us;
        job->status->frozen_us = time.paused_us;
        forward_signals(job);
        usage_sample(&job->tracker);
        limits_check_processes(job);
        /* Under cgroup v1 the OOM killer kills one process, and the rest would wait for it. */
        if (limits_check_memory(job) || check_input(job))
            terminate(job, watch);
    }
    if (now_us >= watch->deadline_us) {
        note_time_limit(job);
        escalate(job, watch);
    }
    if (time.is_paused && !watch->killing)
        return watch->tick_us;
    return MIN(MIN(watch->deadline_us, watch->tick_us), watch->warning_us);
}

void job_watch(struct job *job, int signals_fd)
{
    int64_t now_us = job->began_us, limit_us = job->spec->time_limit_s * SECOND_US;
    struct watch watch = {limit_us ? now_us + limit_us : NEVER_US, now_us + TICK_US, NEVER_US};
    int kill_pipe[2] = {-1, -1};

    /* The warning never comes at the very start, before the job has set up its handler. */
    if (job->spec->signal && limit_us)
        watch.warning_us = now_us + MAX(limit_us - job->spec->signal_lead_s * SECOND_US,
                                        MIN(limit_us / 2, TICK_US));
    stopwatch_start(job->began_us);
    watchdog_arm(job->spec->lease_s, job->spec->time_limit_s);
    if (job->spec->lease_s)
        freezer_kill_group_on_exit(job->report.job_pid, kill_pipe);
    obey_stop(job, &watch);
    terminals_open_if_wanted(job);
    for (;;) {
        int64_t back_us = run_timers(job, &watch);
        struct pollfd items[OWN_ITEMS + TERMINALS_POLL_ITEMS] = {output_poll_item(job, 0),
                                                                 output_poll_item(job, 1),
                                                                 {signals_fd, POLLIN},
                                                                 {job->job_socket->fd, POLLIN}};
        /* Terminals are not served while the job is frozen, since a new shell would run in it. */
        int terminal_items = stopwatch_read().is_paused
                                 ? 0
                                 : terminals_poll_items(&job->terminals, items + OWN_ITEMS);

        watchdog_check_in(back_us);
        poll(items, OWN_ITEMS + (nfds_t)terminal_items, clock_timeout_ms(back_us));
        terminals_serve(job, items + OWN_ITEMS, terminal_items);
        for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
            if (items[i].revents)
                output_pump(&job->outputs[i]);
        if (items[3].revents)
            job_socket_serve(job->job_socket, job->spec->uid, job->spec->credential,
                             &job->status->credential);
        if (items[2].revents && !handle_signals(job, &watch, signals_fd))
            break;
    }
    stopwatch_stop();
    watchdog_disarm();
    close_once(&kill_pipe[0]);
    close_once(&kill_pipe[1]);
    /* The last reads are bounded, since the job may have passed the pipe to another process. */
    for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
        for (int reads = 0; reads < MOST_LAST_READS && output_pump(&job->outputs[i]); reads++)
            continue;
}
