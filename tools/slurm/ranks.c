/* Starts a step's ranks, passes signals on to them, and waits until the last has ended. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/os/procfs.h"
#include "base/os/spawn.h"
#include "proto/model/gpu_vendor.h"
#include "proto/model/job_socket.h"
#include "tools/slurm/mpi_check.h"
#include "tools/slurm/rank_streams.h"

#define GRACE_US (10 * SECOND_US)

struct ranks {
    const struct step *step;
    struct rank_streams streams;
    pid_t *pids; /* for each rank; 0 once it has ended */
    uint32_t running;
    /*
     * Processes that srun already had as children, like the tee of `srun ... > >(tee log)`. They
     * are not part of the step.
     */
    proc_list inherited;
    int highest_code;
    sigset_t original_mask;
    int64_t stop_us; /* when the remaining ranks get `stop_signal` */
    int stop_signal;
    struct mpi_check mpi;
};

static void set_visible_gpus(const struct step *step, uint32_t rank)
{
    const struct gpu_binding *binding = &step->binding;
    size_t first = binding->map_len         ? binding->map[rank % binding->map_len]
                   : binding->gpus_per_rank ? (size_t)rank * binding->gpus_per_rank
                   : binding->ranks_per_gpu ? rank / binding->ranks_per_gpu
                                            : 0;
    size_t count = binding->gpus_per_rank                       ? binding->gpus_per_rank
                   : binding->map_len || binding->ranks_per_gpu ? 1
                                                                : step->gpu_count;
    const char *names = "", *numbers = "";

    for (size_t i = 0; i < MIN(count, step->gpu_count); i++) {
        const struct step_gpu *gpu = &step->gpus[(first + i) % step->gpu_count];

        names = arena_printf(step->arena, "%s%s%s", names, i ? "," : "", gpu->cuda_name);
        numbers = arena_printf(step->arena, "%s%s%s", numbers, i ? "," : "", gpu->node_number);
    }
    setenv(gpu_vendor()->visible_devices_variable, names, true);
    setenv(JOB_GPUS_VARIABLE, names, true);
    setenv(JOB_GPU_NUMBERS_VARIABLE, numbers, true);
}

static _Noreturn void exec_rank(const struct ranks *ranks, uint32_t rank, const int fds[3],
                                pid_t parent)
{
    const struct step *step = ranks->step;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    for (int fd = 0; fd < 3; fd++)
        dup2(fds[fd], fd);
    setenv("SLURM_PROCID", arena_printf(step->arena, "%u", rank), true);
    setenv("SLURM_LOCALID", arena_printf(step->arena, "%u", rank), true);
    setenv("SLURM_TASK_PID", arena_printf(step->arena, "%d", (int)getpid()), true);
    set_visible_gpus(step, rank);
    sigprocmask(SIG_SETMASK, &ranks->original_mask, NULL);
    execvp(step->argv[0], step->argv);

    int cause = spawn_search_errno(step->argv[0], errno);

    log_line("cannot run %s: %s", step->argv[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static bool start_rank(struct ranks *ranks, uint32_t rank, struct error *error)
{
    pid_t parent = getpid(), pid = -1;
    int fds[3];

    if (rank_streams_open(&ranks->streams, rank, fds, error) && (pid = fork()) < 0)
        error_set(error, "cannot start rank %u: %s", rank, strerror(errno));
    if (!pid)
        exec_rank(ranks, rank, fds, parent);
    for (int fd = 0; fd < 3; fd++)
        close_once(&fds[fd]);
    ranks->pids[rank] = MAX(pid, 0);
    ranks->running += pid > 0;
    return pid > 0;
}

/* Signals the ranks and all their descendants. Returns whether there were any. */
static bool signal_ranks(const struct ranks *ranks, int signal)
{
    proc_list descendants = procfs_descendants();
    bool *is_foreign = xcalloc(descendants.len + 1, sizeof(bool)), has_any = false;

    for (size_t i = 0; i < descendants.len; i++)
        VEC_EACH (other, ranks->inherited)
            is_foreign[i] |= other->pid == descendants.items[i].pid;
    procfs_mark_descendants(&descendants, is_foreign);
    for (size_t i = 0; i < descendants.len; i++)
        has_any |= !is_foreign[i] && signal_process(descendants.items[i].pid, signal);
    free(is_foreign);
    VEC_FREE(descendants);
    return has_any;
}

static bool has_children(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return pid == 0;
}

/* Kills what the ranks left running, which would otherwise stay on the next step's GPUs. */
static void kill_orphans(const struct ranks *ranks)
{
    while (has_children() && signal_ranks(ranks, SIGKILL))
        usleep(MILLISECOND_US);
}

static void stop_within(struct ranks *ranks, int64_t span_us)
{
    if (ranks->stop_signal == SIGTERM)
        ranks->stop_us = MIN(ranks->stop_us, clock_steady_us() + span_us);
}

static void note_end(struct ranks *ranks, uint32_t rank, int status)
{
    const struct step *step = ranks->step;
    int code = WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status) : WEXITSTATUS(status);

    ranks->pids[rank] = 0;
    ranks->running--;
    /*
     * The exit code of the rank that failed says more than those of the ranks stopped because of
     * it.
     */
    if (ranks->stop_signal == SIGTERM || !ranks->highest_code)
        ranks->highest_code = MAX(ranks->highest_code, code);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        log_line("error: task %u: %s", rank, strsignal(WTERMSIG(status)));
    else if (code && !WIFSIGNALED(status))
        log_line("error: task %u: Exited with exit code %d", rank, code);
    if (code && step->kills_on_failure)
        stop_within(ranks, 0);
    else if (step->wait_s)
        stop_within(ranks, step->wait_s * SECOND_US);
}

static void handle_signal(struct ranks *ranks, int signals_fd)
{
    struct signalfd_siginfo info;
    int status;

    if (read(signals_fd, &info, sizeof(info)) != sizeof(info))
        return;
    /*
     * Signals from the supervisor or the terminal reach the ranks directly, so are not passed on.
     */
    if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGPIPE && info.ssi_code != SI_KERNEL &&
        (pid_t)info.ssi_pid != ranks->step->supervisor)
        signal_ranks(ranks, (int)info.ssi_signo);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (uint32_t rank = 0; rank < ranks->step->ranks; rank++)
            if (ranks->pids[rank] == pid)
                note_end(ranks, rank, status);
}

/* Returns false, with ranks still running, if they use MPI or their input cannot be delivered. */
static bool supervise(struct ranks *ranks, int signals_fd, struct error *error)
{
    struct rank_input *input = &ranks->streams.input;
    size_t count = ranks->streams.labellers.len, total = count + input->pipes.len + 3;
    struct pollfd *items = ARENA_ARRAY(ranks->step->arena, struct pollfd, total);

    while (ranks->running) {
        int64_t until_us = ranks->stop_us;

        if (until_us <= clock_steady_us()) {
            if (ranks->stop_signal == SIGTERM)
                log_line("stopping step %u, since %s", ranks->step->id,
                         ranks->running < ranks->step->ranks ? "a task has ended"
                                                             : "its time is up");
            signal_ranks(ranks, ranks->stop_signal);
            ranks->stop_signal = SIGKILL;
            ranks->stop_us = clock_steady_us() + GRACE_US;
            continue;
        }
        for (size_t i = 0; i < count; i++)
            items[i] = (struct pollfd){ranks->streams.labellers.items[i].from, POLLIN};
        items[count] = (struct pollfd){signals_fd, POLLIN};
        items[count + 1] = (struct pollfd){ranks->mpi.fd, POLLIN};
        rank_input_poll_items(input, items + count + 2, &until_us);
        poll(items, total, clock_timeout_ms(until_us));
        if (items[count + 1].revents && !mpi_check_accept(&ranks->mpi, ranks->step, error))
            return false;
        if (!rank_input_pump(input, items + count + 2, error))
            return false;
        for (size_t i = 0; i < count; i++)
            if (items[i].revents)
                rank_streams_pump(&ranks->streams, &ranks->streams.labellers.items[i]);
        if (items[count].revents)
            handle_signal(ranks, signals_fd);
    }
    return true;
}

int ranks_run(const struct step *step)
{
    static const int unhandled[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGABRT};
    struct ranks ranks = {step,
                          {step},
                          ARENA_ARRAY(step->arena, pid_t, step->ranks),
                          .stop_us = NEVER_US,
                          .stop_signal = SIGTERM,
                          .mpi = {-1, -1}};
    struct error error;
    sigset_t handled;

    sigfillset(&handled);
    for (size_t i = 0; i < ARRAY_LEN(unhandled); i++)
        sigdelset(&handled, unhandled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &handled, &ranks.original_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (has_children())
        ranks.inherited = procfs_descendants();

    int signals_fd = signalfd(-1, &handled, SFD_CLOEXEC);
    bool has_started =
        (signals_fd >= 0 || FAIL(&error, "cannot wait for signals: %s", strerror(errno))) &&
        mpi_check_open(&ranks.mpi, step, &error);

    for (uint32_t rank = 0; has_started && rank < step->ranks; rank++)
        has_started = start_rank(&ranks, rank, &error);
    if (step->limit_s)
        stop_within(&ranks, step->limit_s * SECOND_US);

    bool has_run = has_started && supervise(&ranks, signals_fd, &error);

    if (!has_run)
        log_line("%s", error.text);
    kill_orphans(&ranks);
    VEC_FREE(ranks.inherited);
    rank_streams_close(&ranks.streams);
    mpi_check_close(&ranks.mpi);
    close_once(&signals_fd);
    return has_run ? MAX(ranks.highest_code, ranks.streams.has_lost_output) : EXIT_FAILURE;
}
