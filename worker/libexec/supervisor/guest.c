/* What a supervisor does differently for a job in a sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/descendants.h"
#include "worker/libexec/supervisor/job.h"

enum slot_phase task_open_sandbox(struct task *task, struct error *error)
{
    struct sandbox_request *order = task->sandbox_request;
    const char *directory = task->texts[ORDER_DIRECTORY], *node = task->texts[ORDER_NODE];

    order->directory = path_format("%s", directory);
    order->in_copy = task->order.in_copy;

    enum sandbox_verdict verdict = sandbox_open(&task->sandbox, order, task->cgroup, error);

    if (verdict == SANDBOX_READY)
        return SLOT_STARTED;
    if (verdict == SANDBOX_FAILED) {
        error_set(error, "cannot make a guest's sandbox: %s", error->text);
        return SLOT_NOT_STARTED;
    }
    error_set(error, "the directory %s is not open to guests on node %s; use --send", directory,
              node);
    return task->order.directory_unseen ? SLOT_BAD_DIRECTORY : SLOT_NO_DIRECTORY;
}

struct call {
    void (*function)(void *);
    void *context;
};

static void call_as_job(void *context)
{
    const struct call *call = context;

    identity_resume();
    call->function(call->context);
}

bool task_call(const struct task *task, void (*function)(void *), void *context)
{
    if (!task->sandbox.init) {
        function(context);
        return true;
    }
    identity_pause();

    bool was_called =
        namespaces_call(&task->sandbox.namespaces, call_as_job, &(struct call){function, context});

    identity_resume();
    return was_called;
}

struct opening {
    const struct task *task;
    const char *path;
    int flags, fd, failed_errno;
};

static void open_path(void *context)
{
    struct opening *opening = context;
    int directory_fd = opening->task->directory_fd;

    opening->fd = openat(directory_fd < 0 ? AT_FDCWD : directory_fd, opening->path, opening->flags);
    opening->failed_errno = errno;
}

int task_open(const struct task *task, const char *path, int flags)
{
    struct opening opening = {task, path, flags, -1};

    if (task_call(task, open_path, &opening))
        errno = opening.failed_errno;
    return opening.fd;
}

void task_move_counter(struct task *task)
{
    identity_pause();

    int fd = namespaces_socket(&task->sandbox.namespaces, AF_UNIX, COUNTER_SOCKET_TYPE);

    identity_resume();
    counter_move(task->counter, fd);
}

void task_close_sandbox(struct task *task)
{
    close_once(&task->counter->fd);
    close_once(&task->directory_fd);
    sandbox_close(&task->sandbox);
    /* Its helpers are still there only if the job did not start. */
    while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
        descendants_signal(SIGKILL, 0);
        waitpid(-1, NULL, __WALL);
    }
}
