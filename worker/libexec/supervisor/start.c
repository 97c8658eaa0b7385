/* Setting a job up, and taking that down again. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "base/text.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/inheritance.h"
#include "worker/libexec/supervisor/ipc.h"
#include "worker/libexec/supervisor/job.h"
#include "worker/libexec/supervisor/limits.h"
#include "worker/libexec/supervisor/script.h"

#define SUBMIT_DIRECTORY "SLURM_SUBMIT_DIR="
#define PID_VARIABLE "SLURM_TASK_PID="

static void move_to_copy(struct job *job)
{
    static char submit_directory[sizeof(SUBMIT_DIRECTORY) + PATH_MAX];
    char *variable = job->texts[ORDER_COPY];

    job->texts[ORDER_DIRECTORY] = variable + strlen("PWD=");
    snprintf(submit_directory, sizeof(submit_directory), SUBMIT_DIRECTORY "%s",
             job->texts[ORDER_DIRECTORY]);
    for (char **each = job->envp; *each; each++) {
        if (text_starts_with(*each, "PWD="))
            *each = variable;
        else if (text_starts_with(*each, SUBMIT_DIRECTORY))
            *each = submit_directory;
    }
}

static enum status_phase enter_directory(struct job *job, struct error *error)
{
    const char *directory = job->texts[ORDER_DIRECTORY], *node = job->texts[ORDER_NODE];

    if (chdir(directory) == 0 &&
        (!job->sandbox.init || (job->directory_fd = open(".", O_PATH | O_CLOEXEC)) >= 0))
        return STATUS_STARTED;

    /* For a guest, one that is closed to it is someone else's of the same name. */
    bool is_missing = !job->spec.in_copy && (errno == ENOENT || job->sandbox.init);

    if (errno == ENOENT)
        error_set(error,
                  "the directory %s does not exist on node %s; create it there, or choose another "
                  "with -D",
                  directory, node);
    else
        error_set(error, "cannot enter the directory %s on node %s: %s; choose another with -D",
                  directory, node, strerror(errno));
    return !is_missing                  ? STATUS_LAUNCH_FAILED
           : job->spec.directory_unseen ? STATUS_BAD_DIRECTORY
                                        : STATUS_NO_DIRECTORY;
}

/* Where the job can go on without its output file, `warning` says so. */
static bool open_outputs(struct job *job, struct error *warning, struct error *error)
{
    struct output *out = &job->outputs[0], *err = &job->outputs[1];

    if (!output_open_file(out, job->texts[ORDER_OUTPUT], job->spec.appends, error)) {
        if (!job->spec.output_is_default)
            return false;
        error_set(warning, "%s; the output is only in 'gpool logs'", error->text);
    }
    return output_open_file(err, job->texts[ORDER_ERROR], job->spec.appends, error);
}

static bool make_pipes(struct job *job, struct error *error)
{
    return output_open_pipe(&job->outputs[0], job->spec.uid, error) &&
           (!job->spec.separate_stderr || output_open_pipe(&job->outputs[1], job->spec.uid, error));
}

struct birth {
    const struct job *job;
    char **argv;
    const int *streams; /* three, for a session of its own; or NULL for the job's pipes */
    char *pid_digits;   /* where its own id goes, or NULL */
    cpu_set_t cores;
    pid_t pid;
    int failed_errno;
    bool reached_exec;
};

static bool take_streams(const struct job *job, const int *streams)
{
    const struct output *err = &job->outputs[job->spec.separate_stderr];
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
 * Shares the supervisor's memory until exec, and so may only make system calls. It never returns,
 * so AddressSanitizer's marks around its variables would stay on the supervisor's stack.
 */
__attribute__((no_sanitize_address)) static int become_job(void *context)
{
    volatile struct birth *birth = context;
    const struct job *job = birth->job;
    sigset_t none;

    sigemptyset(&none);
    inheritance_apply(&job->spec.limits);
    birth->reached_exec = job_cgroup_enter(job->cgroup) && take_streams(job, birth->streams) &&
                          (!job->sandbox.init || (fchdir(job->directory_fd) == 0 &&
                                                  namespaces_confine(&job->sandbox.namespaces))) &&
                          credentials_drop_for_good() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                          sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    if (birth->pid_digits)
        write_digits(birth->pid_digits, (unsigned)getpid());
    /* All the pinning there is, where there is no cpuset. */
    if (job->limits.core_count)
        sched_setaffinity(0, sizeof(birth->cores), (cpu_set_t *)&birth->cores);
    if (birth->reached_exec && job->replica_fd >= 0) {
        syscall(SYS_execveat, job->replica_fd, "", birth->argv, environ, AT_EMPTY_PATH);
    } else if (birth->reached_exec) {
        execvp(birth->argv[0], birth->argv);
        errno = program_search_cause(birth->argv[0], errno);
    }
    birth->failed_errno = errno;
    _exit(EXIT_NOT_FOUND);
}

static void fork_job(void *context)
{
    struct birth *birth = context;
    pid_t pid;

    credentials_raise();
    /* posix_spawn cannot change accounts, and fork costs a sixth of a short job. */
    if (birth->job->sandbox.init)
        pid = namespaces_spawn(become_job, birth);
    else if ((pid = vfork()) == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        become_job(birth);         /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0)
        birth->failed_errno = errno;
    birth->pid = pid;
    credentials_lower();
}

/* Returns -1 on failure, and `birth` then says how far it got. */
static pid_t give_birth(struct job *job, struct birth *birth, char **environment)
{
    char **own_environment = environ;

    for (uint32_t i = 0; i < job->limits.core_count; i++)
        CPU_SET(job->limits.cores[i], &birth->cores);
    /* execvp then searches the job's PATH. */
    environ = environment;
    if (!job_call(job, fork_job, birth))
        birth->failed_errno = errno;
    environ = own_environment;
    if (birth->failed_errno && birth->pid > 0)
        waitpid(birth->pid, NULL, 0);
    return birth->failed_errno ? -1 : birth->pid;
}

pid_t job_spawn_shell(struct job *job, char **argv, char **environment, const int *streams,
                      struct error *error)
{
    static struct birth birth;

    birth = (struct birth){job, argv, streams};

    pid_t pid = give_birth(job, &birth, environment);

    if (pid < 0)
        error_set(error, "cannot run %s: %s", argv[0], strerror(birth.failed_errno));
    return pid;
}

static enum status_phase spawn(struct job *job, struct error *error)
{
    static struct birth birth;
    int terminal[] = {job->terminals.slave, job->terminals.slave, job->terminals.slave};
    char **added = job->envp + job->spec.envc;

    added[job_socket_open(job->job_socket, job->spec.wants_port, added)] = job->pid_variable;
    if (job->sandbox.init) {
        job_move_socket(job);
    } else if (getuid() == 0 && ipc_is_removed_at_logout(job->spec.uid)) {
        credentials_raise();
        ipc_separate(job->spec.uid);
        credentials_lower();
    }
    birth = (struct birth){job, job->argv, terminal[0] < 0 ? NULL : terminal,
                           stpcpy(job->pid_variable, PID_VARIABLE)};

    pid_t pid = give_birth(job, &birth, job->envp);

    if (pid > 0) {
        job->report.job_pid = pid;
        if (job->sandbox.init)
            sandbox_end_after(&job->sandbox, pid);
        return STATUS_STARTED;
    }
    if (!birth.reached_exec) {
        error_set(error, "cannot start a process: %s", strerror(birth.failed_errno));
        return STATUS_NOT_STARTED;
    }
    job->report.exit_code = birth.failed_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    error_set(error, "cannot run '%s' on node %s: %s", job->argv[0], job->texts[ORDER_NODE],
              birth.failed_errno != ENOENT ? strerror(birth.failed_errno)
              : job->sandbox.init
                  ? "command not found; a guest sees nothing in the node's homes or /tmp"
                  : "command not found");
    return STATUS_LAUNCH_FAILED;
}

/* Ahead of the change of account, to which gpool's folder may be closed. */
static bool open_replica(struct job *job, struct error *error)
{
    struct path program;

    if (!program_find(job->argv[0], &program, error))
        return false;
    /* A guest under the worker's own account gets it from the sandbox, where it is read-only. */
    job->replica_fd = job->sandbox.namespaces.is_rootless
                          ? job_open(job, program.text, O_PATH | O_CLOEXEC)
                          : open(program.text, O_PATH | O_CLOEXEC);
    return job->replica_fd >= 0 || FAIL(error, "cannot open %s: %s", program.text, strerror(errno));
}

struct file_opening {
    struct job *job;
    struct error *error, output_warning, tmpdir_warning;
    enum status_phase phase;
};

static void open_files(void *context)
{
    struct file_opening *opening = context;
    struct job *job = opening->job;

    if ((opening->phase = enter_directory(job, opening->error)) != STATUS_STARTED)
        return;
    if (!script_place(job, opening->error))
        opening->phase = errno == ENOSPC || errno == EROFS || errno == EIO ? STATUS_NOT_STARTED
                                                                           : STATUS_LAUNCH_FAILED;
    else if (!open_outputs(job, &opening->output_warning, opening->error))
        opening->phase = errno == ENOSPC || errno == EDQUOT ? STATUS_NO_ROOM : STATUS_LAUNCH_FAILED;
    else
        inheritance_check_tmpdir(job, &opening->tmpdir_warning);
}

/* What would fail for any job is the node's fault, and costs this job nothing. */
static enum status_phase set_up(struct job *job, struct error *error)
{
    struct file_opening files = {job, error, .phase = STATUS_NOT_STARTED};

    if (job->spec.in_copy)
        move_to_copy(job);
    /* Programs such as the JVM read their own limits from the cell. */
    umask(S_IWGRP | S_IWOTH);
    if (!job_cgroup_prepare(job->cgroup, &job->limits, error) || !make_pipes(job, error))
        return STATUS_NOT_STARTED;
    job->tracker = usage_start(job->status, job->cgroup);

    enum status_phase phase = job->sandbox_request ? job_open_sandbox(job, error) : STATUS_STARTED;

    if (phase != STATUS_STARTED)
        return phase;
    if (job->spec.is_replica && !open_replica(job, error))
        return STATUS_NOT_STARTED;
    /* Whatever the mask, the job's own account must be able to read its script and output. */
    umask(job->spec.umask & (S_IRWXG | S_IRWXO));
    if (!credentials_assume(&job->spec, job->groups)) {
        error_set(error, "cannot change to uid %u: %s", job->spec.uid, strerror(errno));
        return STATUS_LAUNCH_FAILED;
    }
    if (!job_call(job, open_files, &files))
        error_set(error, "cannot enter a guest's sandbox: %s", strerror(errno));
    if (files.phase != STATUS_STARTED)
        return files.phase;
    /* The log is in the worker's folder, and so cannot be opened from within a sandbox. */
    if (*files.output_warning.text)
        output_note(&job->outputs[0], "%s", files.output_warning.text);
    if (*files.tmpdir_warning.text)
        output_note(&job->outputs[job->spec.separate_stderr], "%s", files.tmpdir_warning.text);
    if (!terminals_make_streams(job, error))
        return STATUS_LAUNCH_FAILED;
    /* Last, since a filesystem can have held it up for any length of time. */
    if (!job_has_lease(job, error))
        return STATUS_NOT_STARTED;
    job->began_us = clock_steady_us();
    return spawn(job, error);
}

bool job_start(struct job *job)
{
    struct error error = {""};

    for (int i = 0; i < (int)ARRAY_LEN(job->outputs); i++)
        output_init(&job->outputs[i], job->texts[ORDER_LOG], i);

    enum status_phase phase = set_up(job, &error);

    close_once(&job->replica_fd);

    /* A sandbox counts against the job's memory, and too little of that is no fault of the node. */
    if (phase != STATUS_STARTED && !limits_check_memory(job))
        job_conclude(job, phase, "%s", error.text);
    return phase == STATUS_STARTED;
}

static void remove_script(void *job)
{
    script_remove(job);
}

void job_clean_up(struct job *job)
{
    for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
        output_close(&job->outputs[i]);
    job_call(job, remove_script, job);
    credentials_restore();
    ipc_rejoin();
    if (job->sandbox_request)
        job_close_sandbox(job);
    job_cgroup_release(job->cgroup, job->was_killed || job->met_process_limit);
    /* An idle supervisor must not keep a filesystem busy. */
    if (chdir("/") != 0)
        _exit(EXIT_FAILURE);
}
