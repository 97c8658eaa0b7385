#include "worker/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/fd_passing.h"
#include "base/os/spawn.h"

enum {
    TIMEOUT_MS = 60000
};

/*
 * Sends the request, and waits for the reply or for gpool-sandbox to exit. The socket alone would
 * not show its exit, since the init process keeps that open.
 */
static struct sandbox_reply exchange(int fd, pid_t pid, const struct sandbox_request *request)
{
    struct pollfd items[] = {{fd, POLLIN}, {(int)syscall(SYS_pidfd_open, pid, 0), POLLIN}};
    struct sandbox_reply reply;

    if (!fd_passing_send(fd, request, sizeof(*request), -1) ||
        poll(items, ARRAY_LEN(items), TIMEOUT_MS) <= 0 ||
        recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply))
        reply = (struct sandbox_reply){.error = {SANDBOX_PROGRAM " ended or hung without a reply"}};
    close_once(&items[1].fd);
    return reply;
}

enum sandbox_result sandbox_open(struct sandbox *sandbox, const struct sandbox_request *request,
                                 const struct job_cgroup *cgroup, struct error *error)
{
    struct sandbox_reply reply = {SANDBOX_FAILED};
    struct path program;
    int ends[2];

    if (!spawn_find_program(SANDBOX_PROGRAM, &program, error))
        return SANDBOX_FAILED;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, "cannot make a socket: %s", strerror(errno));
        return SANDBOX_FAILED;
    }

    pid_t pid =
        spawn_program((char *[]){program.text, NULL}, (int[]){ends[1], -1, -1}, 3, &reply.error);

    close(ends[1]);
    if (pid > 0 && job_cgroup_add(cgroup, pid, &reply.error))
        reply = exchange(ends[0], pid, request);
    if (reply.result == SANDBOX_READY && !namespaces_open(&sandbox->namespaces, reply.init)) {
        reply.result = SANDBOX_FAILED;
        error_set(&reply.error, "cannot open its namespaces: %s", strerror(errno));
    }
    if (reply.result == SANDBOX_READY) {
        sandbox->init = reply.init;
        sandbox->control_fd = ends[0];
    } else {
        *error = reply.error;
        close(ends[0]);
    }
    return reply.result;
}

void sandbox_end_after(const struct sandbox *sandbox, pid_t first)
{
    int pidfd = (int)syscall(SYS_pidfd_open, first, 0);

    fd_passing_send(sandbox->control_fd, "", 1, pidfd);
    close_once(&pidfd);
}

void sandbox_close(struct sandbox *sandbox)
{
    if (!sandbox->init)
        return;
    namespaces_close(&sandbox->namespaces);
    close(sandbox->control_fd);
    sandbox->init = 0;
}

int sandbox_trial_start(const char *scratch, const char *temporary, struct error *error)
{
    struct path program;
    int ends[2];

    if (!spawn_find_program(SANDBOX_PROGRAM, &program, error))
        return -1;
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set(error, "cannot make a pipe: %s", strerror(errno));
        return -1;
    }
    if (spawn_program((char *[]){program.text, "--try", (char *)scratch, (char *)temporary, NULL},
                      (int[]){-1, ends[1], STDERR_FILENO}, 3, error) < 0)
        close_once(&ends[0]);
    close(ends[1]);
    return ends[0];
}

struct error sandbox_trial_finish(int fd)
{
    struct error fault;

    if (!read_all(fd, &fault, sizeof(fault)))
        error_set(&fault, SANDBOX_PROGRAM " ended without a reply");
    close(fd);
    return fault;
}
