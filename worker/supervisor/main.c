/* gpool-supervisor: runs the jobs that a worker orders, one at a time, and outlives that worker. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "worker/supervisor/task.h"

/* A longer job's outcome is worth a sync; a shorter one's reaches the broker about as soon. */
#define WORTH_A_SYNC_US SECOND_US

static char **split_texts(struct arena *arena, char **at, size_t count)
{
    char **texts = ARENA_ARRAY(arena, char *, count + 1);

    for (size_t i = 0; i < count; i++, *at += strlen(*at) + 1)
        texts[i] = *at;
    return texts;
}

static bool read_order(struct arena *arena, struct task *task)
{
    struct order_header *order = &task->order;

    if (!read_all(SUPERVISOR_SOCKET_FD, order, sizeof(*order)) ||
        order->format != SUPERVISOR_FORMAT)
        return false;

    size_t group_bytes = order->group_count * sizeof(gid_t);
    char *body = arena_alloc(arena, group_bytes + order->text_bytes), *at = body + group_bytes;

    if (!read_all(SUPERVISOR_SOCKET_FD, body, group_bytes + order->text_bytes))
        return false;
    task->groups = (gid_t *)body;
    task->texts = split_texts(arena, &at, ORDER_TEXTS);
    task->argv = split_texts(arena, &at, order->argc);
    task->envp = split_texts(arena, &at, order->envc);
    return true;
}

/* The phase says "started" while the rest changes, so a kill leaves no half-written outcome. */
static void save_report(const struct task *task)
{
    struct slot_report body = task->report;

    task->slot->report.phase = body.phase = SLOT_STARTED;
    atomic_signal_fence(memory_order_seq_cst);
    task->slot->report = body;
    atomic_signal_fence(memory_order_seq_cst);
    task->slot->report.phase = task->report.phase;
}

static void mention_lost_output(struct task *task)
{
    char *reason = task->report.reason;

    for (const struct output *each = task->outputs; each < task->outputs + 2; each++) {
        size_t used = strlen(reason);

        if (each->file_errno)
            snprintf(reason + used, sizeof(task->report.reason) - used, "%s%s is incomplete: %s",
                     used ? "; " : "", each->path, strerror(each->file_errno));
    }
}

/* SIGTERM ends an idle supervisor, but a busy one must end its job first. */
static void catch_sigterm(bool caught)
{
    sigset_t term;

    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(caught ? SIG_BLOCK : SIG_UNBLOCK, &term, NULL);
}

static void supervise(struct task *task, int signals_fd)
{
    struct slot_report *report = &task->report;

    *report = (struct slot_report){task->order.job_id, task->order.attempt, SLOT_STARTED, 0, -1};
    /* Before the start, so that a job that may have run is never taken for one that has not. */
    save_report(task);
    if (task_start(task)) {
        save_report(task);
        task_watch(task, signals_fd);
    }
    if (report->phase != SLOT_EXITED && !task->order.streamed)
        output_note(&task->outputs[task->order.separate_stderr], "job %" PRIu64 ": %s",
                    report->job_id, report->reason);
    task_clean_up(task);
    mention_lost_output(task);
    report->has_log = task->outputs[0].logged || task->outputs[1].logged;
    report->ended_wall_us = clock_wall_us();
    save_report(task);
}

static int watch_signals(void)
{
    sigset_t watched, blocked;

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SUPERVISOR_NUDGE);
    /* Blocked, not ignored, since a job would inherit that. */
    blocked = watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    sigaddset(&watched, SIGTERM);
    return signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(void)
{
    if (fcntl(SUPERVISOR_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(SUPERVISOR_SLOT_FD, F_SETFD, FD_CLOEXEC) != 0)
        die("only gpool-worker starts this program");

    struct slot *slot =
        mmap(NULL, sizeof(*slot), PROT_READ | PROT_WRITE, MAP_SHARED, SUPERVISOR_SLOT_FD, 0);
    int signals_fd = watch_signals();
    bool has_worker = true;

    if (slot == MAP_FAILED || signals_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        chdir("/") != 0)
        die("cannot map the slot, or watch child processes");

    process_wake_promptly(false);
    while (has_worker) {
        struct arena arena = {0};
        struct task task = {.slot = slot};

        has_worker = read_order(&arena, &task);
        if (has_worker) {
            int64_t began_us = clock_steady_us();

            catch_sigterm(true);
            supervise(&task, signals_fd);
            has_worker = write_all(SUPERVISOR_SOCKET_FD, "", 1);
            if (!has_worker || clock_steady_us() - began_us > WORTH_A_SYNC_US)
                fdatasync(SUPERVISOR_SLOT_FD);
            catch_sigterm(false);
        }
        arena_free(&arena);
    }
    return EXIT_SUCCESS;
}
