#include "worker/libexec/supervisor/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/guest.h"
#include "worker/libexec/supervisor/inheritance.h"
#include "worker/sandbox/private_ipc.h"

#define PID_VARIABLE "SLURM_TASK_PID="

/* Shared between the supervisor and a new process, until that calls exec. */
struct child {
    const struct job *job;
    char **argv;
    const int *streams; /* the standard streams for a new session, or NULL for the job's pipes */
    char *pid_digits;   /* where the new process writes its own pid, or NULL */
    cpu_set_t cores;
    pid_t pid;
    int failed_errno;
    bool reached_exec;
};

static bool redirect_streams(const struct job *job, const int *streams)
{
    const struct output *err = &job->outputs[job->spec->separate_stderr];
    int input = job->terminals.input.pipe[0];

    if (!streams)
        return setpgid(0, 0) == 0 && (input < 0 || dup2(input, STDIN_FILENO) >= 0) &&
               dup2(job->outputs[0].pipe[1], STDOUT_FILENO) >= 0 &&
               dup2(err->pipe[1], STDERR_FILENO) >= 0;
    return setsid() > 0 && (ioctl(streams[0], TIOCSCTTY, 0) == 0 || errno == ENOTTY) &&
           dup2(streams[0], STDIN_FILENO) >= 0 && dup2(streams[1], STDOUT_FILENO) >= 0 &&
           dup2(streams[2], STDERR_FILENO) >= 0;
}

static void write_digits(char *out, unsigned number)
{
    for (unsigned rest = number; rest; rest /= 10)
        out++;
    for (*out = '\0'; number; number /= 10)
        *--out = (char)('0' + number % 10);
}

/*
 * Runs in the new process, which shares the supervisor's memory until exec, and so may only make
 * system calls. It never returns, so AddressSanitizer's marks around its variables would stay on
 * the supervisor's stack.
 */
__attribute__((no_sanitize_address)) static int exec_child(void *context)
{
    volatile struct child *child = context;
    const struct job *job = child->job;
    sigset_t none;

    sigemptyset(&none);
    inheritance_apply(&job->soft_limits);
    child->reached_exec = job_cgroup_enter(job->cgroup) && redirect_streams(job, child->streams) &&
                          (!job->sandbox.init || (fchdir(job->directory_fd) == 0 &&
                                                  namespaces_confine(&job->sandbox.namespaces))) &&
                          credentials_drop_for_good() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                          sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    if (child->pid_digits)
        write_digits(child->pid_digits, (unsigned)getpid());
    /* On a node without a cpuset cgroup, only this affinity keeps the job to its cores. */
    if (job->limits.core_count)
        sched_setaffinity(0, sizeof(child->cores), (cpu_set_t *)&child->cores);
    if (child->reached_exec && job->replica_fd >= 0) {
        syscall(SYS_execveat, job->replica_fd, "", child->argv, environ, AT_EMPTY_PATH);
    } else if (child->reached_exec) {
        execvp(child->argv[0], child->argv);
        errno = spawn_search_errno(child->argv[0], errno);
    }
    child->failed_errno = errno;
    _exit(EXIT_NOT_FOUND);
}

static void fork_child(void *context)
{
    struct child *child = context;
    pid_t pid;

    credentials_raise();
    /* posix_spawn cannot change accounts, and fork would cost a sixth of a short job. */
    if (child->job->sandbox.init)
        pid = namespaces_spawn(exec_child, child);
    else if ((pid = vfork()) == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        exec_child(child);         /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0)
        child->failed_errno = errno;
    child->pid = pid;
    credentials_lower();
}

/* Returns the pid, or -1 on failure; `child` then says how far it got. */
static pid_t start_child(struct job *job, struct child *child, char **environment)
{
    char **own_environment = environ;

    for (uint32_t i = 0; i < job->limits.core_count; i++)
        CPU_SET(job->limits.cores[i], &child->cores);
    /* execvp takes its PATH from `environ`, and must search the job's. */
    environ = environment;
    if (!job_call(job, fork_child, child))
        child->failed_errno = errno;
    environ = own_environment;
    if (child->failed_errno && child->pid > 0)
        waitpid(child->pid, NULL, 0);
    return child->failed_errno ? -1 : child->pid;
}

pid_t job_spawn_shell(struct job *job, char **argv, char **environment, const int *streams,
                      struct error *error)
{
    static struct child child;

    child = (struct child){job, argv, streams};

    pid_t pid = start_child(job, &child, environment);

    if (pid < 0)
        error_set(error, "cannot run %s: %s", argv[0], strerror(child.failed_errno));
    return pid;
}

enum status_phase job_spawn_first(struct job *job, struct error *error)
{
    static struct child child;
    int terminal[] = {job->terminals.slave, job->terminals.slave, job->terminals.slave};
    char **added = job->envp + job->envc;

    added[job_socket_open(job->job_socket, job->spec->wants_port, added)] = job->pid_variable;
    if (job->sandbox.init) {
        job_move_socket(job);
    } else if (getuid() == 0 && private_ipc_is_needed(job->spec->uid)) {
        credentials_raise();
        private_ipc_enter(job->spec->uid);
        credentials_lower();
    }
    child = (struct child){job, job->argv, terminal[0] < 0 ? NULL : terminal,
                           stpcpy(job->pid_variable, PID_VARIABLE)};

    pid_t pid = start_child(job, &child, job->envp);

    if (pid > 0) {
        job->report.job_pid = pid;
        if (job->sandbox.init)
            sandbox_end_after(&job->sandbox, pid);
        return STATUS_STARTED;
    }
    if (!child.reached_exec) {
        error_set(error, "cannot start a process: %s", strerror(child.failed_errno));
        return STATUS_NOT_STARTED;
    }
    job->report.exit_code = child.failed_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    error_set(error, "cannot run '%s' on node %s: %s", job->argv[0], job->spec->node,
              child.failed_errno != ENOENT ? strerror(child.failed_errno)
              : job->sandbox.init
                  ? "command not found; a guest sees nothing in the node's homes or /tmp"
                  : "command not found");
    return STATUS_LAUNCH_FAILED;
}
