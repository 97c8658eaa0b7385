/* Setting a job up, and taking that down again. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker/supervisor/identity.h"
#include "worker/supervisor/task.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

static bool enter_directory(const struct task *task, struct error *error)
{
    const char *directory = task->texts[ORDER_DIRECTORY], *node = task->texts[ORDER_NODE];

    if (chdir(directory) == 0)
        return true;
    if (errno == ENOENT)
        return FAIL(error,
                    "the directory %s does not exist on node %s; create it there, or choose "
                    "another with -D",
                    directory, node);
    return FAIL(error, "cannot enter the directory %s on node %s: %s; choose another with -D",
                directory, node, strerror(errno));
}

static bool open_outputs(struct task *task, struct error *error)
{
    struct output *out = &task->outputs[0], *err = &task->outputs[1];

    if (!output_open_file(out, task->texts[ORDER_OUTPUT], error)) {
        if (!task->order.output_is_default)
            return false;
        output_note(out, "%s; the output is only in 'gpool logs'", error->text);
    }
    if (!output_open_file(err, task->texts[ORDER_ERROR], error))
        return false;
    for (struct output *each = out; each <= (task->order.separate_stderr ? err : out); each++)
        if (pipe2(each->pipe, O_CLOEXEC) != 0 || fcntl(each->pipe[0], F_SETFL, O_NONBLOCK) != 0)
            return FAIL(error, "cannot make a pipe: %s", strerror(errno));
    return true;
}

/* The worker's folder is closed to the job, so the script goes to a private temporary one. */
static bool write_script(struct task *task, struct error *error)
{
    static const char *const places[] = {"/var/tmp", "/tmp"};
    const char *script = task->texts[ORDER_SCRIPT];
    char **argument = &task->argv[task->order.script_arg];

    if (!task->order.script_arg)
        return true;
    for (size_t i = 0; i < ARRAY_LEN(places) && !*task->script_folder.text; i++) {
        task->script_folder =
            path_format("%s/gpool-job-%" PRIu64 "-XXXXXX", places[i], task->order.job_id);
        if (!mkdtemp(task->script_folder.text))
            *task->script_folder.text = '\0';
    }
    if (!*task->script_folder.text)
        return FAIL(error, "cannot make a folder for the script in /tmp: %s", strerror(errno));
    task->script = path_format("%s/%s", task->script_folder.text, path_base(*argument));
    *argument = task->script.text;

    int fd = open(task->script.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    bool written = fd >= 0 && write_all(fd, script, strlen(script));

    if (!written)
        error_set(error, "cannot write %s: %s", task->script.text, strerror(errno));
    if (fd >= 0)
        close(fd);
    return written;
}

/* Shares the supervisor's memory until exec, and so may only make system calls. */
static _Noreturn void become_job(const struct task *task, volatile int *exec_errno)
{
    const struct output *err = &task->outputs[task->order.separate_stderr];
    sigset_t none;

    sigemptyset(&none);
    if (setpgid(0, 0) == 0 && dup2(task->outputs[0].pipe[1], STDOUT_FILENO) >= 0 &&
        dup2(err->pipe[1], STDERR_FILENO) >= 0 && identity_seal() &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(task->argv[0], task->argv);
    *exec_errno = errno;
    _exit(EXIT_NOT_FOUND);
}

static bool spawn(struct task *task, struct error *error)
{
    static volatile int exec_errno;
    char **own_environment = environ;

    /* execvp then searches the job's PATH. */
    environ = task->envp;
    exec_errno = 0;

    /* posix_spawn cannot change accounts, and fork costs a sixth of a short job. */
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

    if (pid == 0)
        become_job(task, &exec_errno); /* NOLINT(clang-analyzer-unix.Vfork) */
    environ = own_environment;
    if (pid < 0)
        return FAIL(error, "cannot start a process: %s", strerror(errno));
    if (exec_errno) {
        waitpid(pid, NULL, 0);
        task->report.exit_code = exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        return FAIL(error, "cannot run '%s' on node %s: %s", task->argv[0], task->texts[ORDER_NODE],
                    exec_errno == ENOENT ? "command not found" : strerror(exec_errno));
    }
    task->report.job_pid = pid;
    return true;
}

bool task_start(struct task *task)
{
    struct error error;

    for (int i = 0; i < (int)ARRAY_LEN(task->outputs); i++)
        output_init(&task->outputs[i], task->texts[ORDER_LOG], i);
    /* Whatever the mask, the job's own account must be able to read its script and output. */
    umask(task->order.umask & (S_IRWXG | S_IRWXO));
    if (!identity_assume(&task->order, task->groups))
        error_set(&error, "cannot change to uid %u: %s", task->order.uid, strerror(errno));
    else if (enter_directory(task, &error) && open_outputs(task, &error) &&
             write_script(task, &error) && spawn(task, &error))
        return true;
    task_conclude(task, SLOT_LAUNCH_FAILED, "%s", error.text);
    return false;
}

void task_clean_up(struct task *task)
{
    for (size_t i = 0; i < ARRAY_LEN(task->outputs); i++)
        output_close(&task->outputs[i]);
    if (*task->script_folder.text) {
        unlink(task->script.text);
        rmdir(task->script_folder.text);
    }
    identity_restore();
    /* An idle supervisor must not keep a filesystem busy. */
    if (chdir("/") != 0)
        _exit(EXIT_FAILURE);
}
