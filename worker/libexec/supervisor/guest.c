#include "worker/libexec/supervisor/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/descendants.h"

enum status_phase job_open_sandbox(struct job *job, struct error *error)
{
    struct sandbox_request *request = job->sandbox_request;
    const char *directory = job->directory, *node = job->spec->node;

    request->directory = path_format("%s", directory);
    request->in_copy = job->spec->in_copy;

    enum sandbox_result result = sandbox_open(&job->sandbox, request, job->cgroup, error);

    if (result == SANDBOX_READY)
        return STATUS_STARTED;
    if (result == SANDBOX_FAILED) {
        error_set(error, SANDBOX_CANNOT_BE_MADE ": %s", error->text);
        return STATUS_NOT_STARTED;
    }
    error_set(error, "the directory %s is not open to guests on node %s; use --send", directory,
              node);
    return job->spec->directory_unseen ? STATUS_BAD_DIRECTORY : STATUS_NO_DIRECTORY;
}

struct call {
    void (*function)(void *);
    void *context;
};

static void call_as_job(void *context)
{
    const struct call *call = context;

    credentials_lower();
    call->function(call->context);
}

bool job_call(const struct job *job, void (*function)(void *), void *context)
{
    if (!job->sandbox.init) {
        function(context);
        return true;
    }
    credentials_raise();

    bool was_called =
        namespaces_call(&job->sandbox.namespaces, call_as_job, &(struct call){function, context});

    credentials_lower();
    return was_called;
}

struct opening {
    const struct job *job;
    const char *path;
    int flags, fd, failed_errno;
};

static void open_path(void *context)
{
    struct opening *opening = context;
    int directory_fd = opening->job->directory_fd;

    opening->fd = openat(directory_fd < 0 ? AT_FDCWD : directory_fd, opening->path, opening->flags);
    opening->failed_errno = errno;
}

int job_open(const struct job *job, const char *path, int flags)
{
    struct opening opening = {job, path, flags, -1};

    if (job_call(job, open_path, &opening))
        errno = opening.failed_errno;
    return opening.fd;
}

void job_move_socket(struct job *job)
{
    credentials_raise();

    int fd = namespaces_socket(&job->sandbox.namespaces, AF_UNIX, JOB_SOCKET_TYPE);

    credentials_lower();
    job_socket_move(job->job_socket, fd);
}

void job_close_sandbox(struct job *job)
{
    close_once(&job->job_socket->fd);
    close_once(&job->directory_fd);
    sandbox_close(&job->sandbox);
    /* The sandbox's helper processes are still running only if the job did not start. */
    while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
        descendants_signal(SIGKILL, 0);
        waitpid(-1, NULL, __WALL);
    }
}
