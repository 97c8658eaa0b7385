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

static void move_to_copy(struct task *task)
{
    static char submit_directory[sizeof(SUBMIT_DIRECTORY) + PATH_MAX];
    char *variable = task->texts[ORDER_COPY];

    task->texts[ORDER_DIRECTORY] = variable + strlen("PWD=");
    snprintf(submit_directory, sizeof(submit_directory), SUBMIT_DIRECTORY "%s",
             task->texts[ORDER_DIRECTORY]);
    for (char **each = task->envp; *each; each++) {
        if (text_starts_with(*each, "PWD="))
            *each = variable;
        else if (text_starts_with(*each, SUBMIT_DIRECTORY))
            *each = submit_directory;
    }
}

static enum slot_phase enter_directory(struct task *task, struct error *error)
{
    const char *directory = task->texts[ORDER_DIRECTORY], *node = task->texts[ORDER_NODE];

    if (chdir(directory) == 0 &&
        (!task->sandbox.init || (task->directory_fd = open(".", O_PATH | O_CLOEXEC)) >= 0))
        return SLOT_STARTED;

    /* For a guest, one that is closed to it is someone else's of the same name. */
    bool is_missing = !task->order.in_copy && (errno == ENOENT || task->sandbox.init);

    if (errno == ENOENT)
        error_set(error,
                  "the directory %s does not exist on node %s; create it there, or choose another "
                  "with -D",
                  directory, node);
    else
        error_set(error, "cannot enter the directory %s on node %s: %s; choose another with -D",
                  directory, node, strerror(errno));
    return !is_missing                    ? SLOT_LAUNCH_FAILED
           : task->order.directory_unseen ? SLOT_BAD_DIRECTORY
                                          : SLOT_NO_DIRECTORY;
}

/* Where the job can go on without its output file, `warning` says so. */
static bool open_outputs(struct task *task, struct error *warning, struct error *error)
{
    struct output *out = &task->outputs[0], *err = &task->outputs[1];

    if (!output_open_file(out, task->texts[ORDER_OUTPUT], task->order.appends, error)) {
        if (!task->order.output_is_default)
            return false;
        error_set(warning, "%s; the output is only in 'gpool logs'", error->text);
    }
    return output_open_file(err, task->texts[ORDER_ERROR], task->order.appends, error);
}

static bool make_pipes(struct task *task, struct error *error)
{
    return output_open_pipe(&task->outputs[0], task->order.uid, error) &&
           (!task->order.separate_stderr ||
            output_open_pipe(&task->outputs[1], task->order.uid, error));
}

struct birth {
    const struct task *task;
    char **argv;
    const int *streams; /* three, for a session of its own; or NULL for the job's pipes */
    char *pid_digits;   /* where its own id goes, or NULL */
    cpu_set_t cores;
    pid_t pid;
    int failed_errno;
    bool reached_exec;
};

static bool take_streams(const struct task *task, const int *streams)
{
    const struct output *err = &task->outputs[task->order.separate_stderr];
    int input = task->door.input.pipe[0];

    if (!streams)
        return setpgid(0, 0) == 0 && (input < 0 || dup2(input, STDIN_FILENO) >= 0) &&
               dup2(task->outputs[0].pipe[1], STDOUT_FILENO) >= 0 &&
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
    const struct task *task = birth->task;
    sigset_t none;

    sigemptyset(&none);
    inheritance_apply(&task->order.limits);
    birth->reached_exec =
        job_cgroup_enter(task->cgroup) && take_streams(task, birth->streams) &&
        (!task->sandbox.init ||
         (fchdir(task->directory_fd) == 0 && namespaces_confine(&task->sandbox.namespaces))) &&
        identity_seal() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    if (birth->pid_digits)
        write_digits(birth->pid_digits, (unsigned)getpid());
    /* All the pinning there is, where there is no cpuset. */
    if (task->shape.core_count)
        sched_setaffinity(0, sizeof(birth->cores), (cpu_set_t *)&birth->cores);
    if (birth->reached_exec && task->replica_fd >= 0) {
        syscall(SYS_execveat, task->replica_fd, "", birth->argv, environ, AT_EMPTY_PATH);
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

    identity_pause();
    /* posix_spawn cannot change accounts, and fork costs a sixth of a short job. */
    if (birth->task->sandbox.init)
        pid = namespaces_spawn(become_job, birth);
    else if ((pid = vfork()) == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        become_job(birth);         /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0)
        birth->failed_errno = errno;
    birth->pid = pid;
    identity_resume();
}

/* Returns -1 on failure, and `birth` then says how far it got. */
static pid_t give_birth(struct task *task, struct birth *birth, char **environment)
{
    char **own_environment = environ;

    for (uint32_t i = 0; i < task->shape.core_count; i++)
        CPU_SET(task->shape.cores[i], &birth->cores);
    /* execvp then searches the job's PATH. */
    environ = environment;
    if (!task_call(task, fork_job, birth))
        birth->failed_errno = errno;
    environ = own_environment;
    if (birth->failed_errno && birth->pid > 0)
        waitpid(birth->pid, NULL, 0);
    return birth->failed_errno ? -1 : birth->pid;
}

pid_t task_spawn_shell(struct task *task, char **argv, char **environment, const int *streams,
                       struct error *error)
{
    static struct birth birth;

    birth = (struct birth){task, argv, streams};

    pid_t pid = give_birth(task, &birth, environment);

    if (pid < 0)
        error_set(error, "cannot run %s: %s", argv[0], strerror(birth.failed_errno));
    return pid;
}

static enum slot_phase spawn(struct task *task, struct error *error)
{
    static struct birth birth;
    int terminal[] = {task->door.slave, task->door.slave, task->door.slave};
    char **added = task->envp + task->order.envc;

    added[counter_open(task->counter, task->order.wants_port, added)] = task->pid_variable;
    if (task->sandbox.init) {
        task_move_counter(task);
    } else if (getuid() == 0 && ipc_is_removed_at_logout(task->order.uid)) {
        identity_pause();
        ipc_separate(task->order.uid);
        identity_resume();
    }
    birth = (struct birth){task, task->argv, terminal[0] < 0 ? NULL : terminal,
                           stpcpy(task->pid_variable, PID_VARIABLE)};

    pid_t pid = give_birth(task, &birth, task->envp);

    if (pid > 0) {
        task->report.job_pid = pid;
        if (task->sandbox.init)
            sandbox_end_after(&task->sandbox, pid);
        return SLOT_STARTED;
    }
    if (!birth.reached_exec) {
        error_set(error, "cannot start a process: %s", strerror(birth.failed_errno));
        return SLOT_NOT_STARTED;
    }
    task->report.exit_code = birth.failed_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    error_set(error, "cannot run '%s' on node %s: %s", task->argv[0], task->texts[ORDER_NODE],
              birth.failed_errno != ENOENT ? strerror(birth.failed_errno)
              : task->sandbox.init
                  ? "command not found; a guest sees nothing in the node's homes or /tmp"
                  : "command not found");
    return SLOT_LAUNCH_FAILED;
}

/* Ahead of the change of account, to which gpool's folder may be closed. */
static bool open_replica(struct task *task, struct error *error)
{
    struct path program;

    if (!program_find(task->argv[0], &program, error))
        return false;
    /* A guest under the worker's own account gets it from the sandbox, where it is read-only. */
    task->replica_fd = task->sandbox.namespaces.is_rootless
                           ? task_open(task, program.text, O_PATH | O_CLOEXEC)
                           : open(program.text, O_PATH | O_CLOEXEC);
    return task->replica_fd >= 0 ||
           FAIL(error, "cannot open %s: %s", program.text, strerror(errno));
}

struct file_opening {
    struct task *task;
    struct error *error, output_warning, tmpdir_warning;
    enum slot_phase phase;
};

static void open_files(void *context)
{
    struct file_opening *opening = context;
    struct task *task = opening->task;

    if ((opening->phase = enter_directory(task, opening->error)) != SLOT_STARTED)
        return;
    if (!script_place(task, opening->error))
        opening->phase = errno == ENOSPC || errno == EROFS || errno == EIO ? SLOT_NOT_STARTED
                                                                           : SLOT_LAUNCH_FAILED;
    else if (!open_outputs(task, &opening->output_warning, opening->error))
        opening->phase = errno == ENOSPC || errno == EDQUOT ? SLOT_NO_ROOM : SLOT_LAUNCH_FAILED;
    else
        inheritance_check_tmpdir(task, &opening->tmpdir_warning);
}

/* What would fail for any job is the node's fault, and costs this job nothing. */
static enum slot_phase set_up(struct task *task, struct error *error)
{
    struct file_opening files = {task, error, .phase = SLOT_NOT_STARTED};

    if (task->order.in_copy)
        move_to_copy(task);
    /* Programs such as the JVM read their own limits from the cell. */
    umask(S_IWGRP | S_IWOTH);
    if (!job_cgroup_prepare(task->cgroup, &task->shape, error) || !make_pipes(task, error))
        return SLOT_NOT_STARTED;
    task->meter = meter_start(task->slot, task->cgroup);

    enum slot_phase phase = task->sandbox_request ? task_open_sandbox(task, error) : SLOT_STARTED;

    if (phase != SLOT_STARTED)
        return phase;
    if (task->order.is_replica && !open_replica(task, error))
        return SLOT_NOT_STARTED;
    /* Whatever the mask, the job's own account must be able to read its script and output. */
    umask(task->order.umask & (S_IRWXG | S_IRWXO));
    if (!identity_assume(&task->order, task->groups)) {
        error_set(error, "cannot change to uid %u: %s", task->order.uid, strerror(errno));
        return SLOT_LAUNCH_FAILED;
    }
    if (!task_call(task, open_files, &files))
        error_set(error, "cannot enter a guest's sandbox: %s", strerror(errno));
    if (files.phase != SLOT_STARTED)
        return files.phase;
    /* The log is in the worker's folder, and so cannot be opened from within a sandbox. */
    if (*files.output_warning.text)
        output_note(&task->outputs[0], "%s", files.output_warning.text);
    if (*files.tmpdir_warning.text)
        output_note(&task->outputs[task->order.separate_stderr], "%s", files.tmpdir_warning.text);
    if (!door_make_streams(task, error))
        return SLOT_LAUNCH_FAILED;
    /* Last, since a filesystem can have held it up for any length of time. */
    if (!task_has_lease(task, error))
        return SLOT_NOT_STARTED;
    task->began_us = clock_steady_us();
    return spawn(task, error);
}

bool task_start(struct task *task)
{
    struct error error = {""};

    for (int i = 0; i < (int)ARRAY_LEN(task->outputs); i++)
        output_init(&task->outputs[i], task->texts[ORDER_LOG], i);

    enum slot_phase phase = set_up(task, &error);

    close_once(&task->replica_fd);

    /* A sandbox counts against the job's memory, and too little of that is no fault of the node. */
    if (phase != SLOT_STARTED && !limits_check_memory(task))
        task_conclude(task, phase, "%s", error.text);
    return phase == SLOT_STARTED;
}

static void remove_script(void *task)
{
    script_remove(task);
}

void task_clean_up(struct task *task)
{
    for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
        output_close(&task->outputs[i]);
    task_call(task, remove_script, task);
    identity_restore();
    ipc_rejoin();
    if (task->sandbox_request)
        task_close_sandbox(task);
    job_cgroup_tidy(task->cgroup, task->was_killed || task->met_process_limit);
    /* An idle supervisor must not keep a filesystem busy. */
    if (chdir("/") != 0)
        _exit(EXIT_FAILURE);
}
