#include "worker/sandbox/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/fd_passing.h"
#include "base/os/files.h"
#include "base/os/privileges.h"

enum {
    CALL_STACK_BYTES = 512 * 1024,
    SPAWN_STACK_BYTES = CALL_STACK_BYTES / 2
};

bool namespaces_open(struct namespaces *namespaces, pid_t init)
{
    static const char *const names[NAMESPACE_KINDS] = {"", "mnt", "ipc", "net", "pid", "user"};
    int *fds = namespaces->fds;
    bool is_open = true;

    namespaces->is_rootless = getuid() != 0;
    for (int kind = NAMESPACE_MOUNT; kind < NAMESPACE_KINDS; kind++) {
        fds[kind] =
            open(path_format("/proc/%d/ns/%s", (int)init, names[kind]).text, O_RDONLY | O_CLOEXEC);
        is_open &= fds[kind] >= 0;
    }
    fds[NAMESPACE_OWNER] = is_open ? ioctl(fds[NAMESPACE_MOUNT], NS_GET_USERNS) : -1;
    if (fds[NAMESPACE_OWNER] >= 0)
        return true;
    namespaces_close(namespaces);
    return false;
}

void namespaces_close(struct namespaces *namespaces)
{
    for (int kind = 0; kind < NAMESPACE_KINDS; kind++)
        close_once(&namespaces->fds[kind]);
}

static bool join(const struct namespaces *namespaces)
{
    for (int kind = namespaces->is_rootless ? NAMESPACE_OWNER : NAMESPACE_MOUNT;
         kind < NAMESPACE_USER; kind++)
        if (setns(namespaces->fds[kind], 0) != 0)
            return false;
    return true;
}

struct call {
    const struct namespaces *namespaces;
    void (*function)(void *);
    void *context;
    int failed_errno;
};

static int make_call(void *context)
{
    struct call *call = context;

    if (join(call->namespaces)) {
        call->function(call->context);
        call->failed_errno = 0;
    } else {
        call->failed_errno = errno;
    }
    return 0;
}

bool namespaces_call(const struct namespaces *namespaces, void (*function)(void *), void *context)
{
    _Alignas(max_align_t) char stack[CALL_STACK_BYTES];
    struct call call = {namespaces, function, context, EINTR};
    pid_t pid = clone(make_call, stack + sizeof(stack),
                      CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &call);

    if (pid < 0)
        return false;
    waitpid(pid, NULL, 0);
    errno = call.failed_errno;
    return !call.failed_errno;
}

pid_t namespaces_spawn(int (*function)(void *), void *context)
{
    _Alignas(max_align_t) char stack[SPAWN_STACK_BYTES];

    return clone(function, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | CLONE_PARENT | SIGCHLD,
                 context);
}

bool namespaces_confine(const struct namespaces *namespaces)
{
    /*
     * The job gets a new session keyring, since the worker's may hold keys such as Kerberos
     * tickets. Not every kernel has keyrings, so a failure is ignored.
     */
    syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
    return (!namespaces->is_rootless || setns(namespaces->fds[NAMESPACE_USER], 0) == 0) &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

struct socket_request {
    int domain, type, fd;
};

static void make_socket(void *context)
{
    struct socket_request *request = context;

    request->fd = socket(request->domain, request->type | SOCK_CLOEXEC, 0);
}

int namespaces_socket(const struct namespaces *namespaces, int domain, int type)
{
    struct socket_request request = {domain, type, -1};

    namespaces_call(namespaces, make_socket, &request);
    return request.fd;
}

static _Noreturn void serve_sockets(pid_t init, uid_t uid, gid_t gid)
{
    struct namespaces namespaces;
    struct socket_request request;

    closefrom(STDIN_FILENO + 1);
    if (!namespaces_open(&namespaces, init) || !join(&namespaces) ||
        !(namespaces.is_rootless || privileges_drop(uid, gid, NULL, 0)))
        _exit(EXIT_FAILURE);
    while (read_all(STDIN_FILENO, &request, sizeof(request))) {
        make_socket(&request);
        fd_passing_send(STDIN_FILENO, "", 1, request.fd);
        close_once(&request.fd);
    }
    _exit(EXIT_SUCCESS);
}

int socket_source_start(pid_t init, uid_t uid, gid_t gid)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    /* If the fork fails, the source is closed at its far end and gives no sockets. */
    if (fork() == 0) {
        dup2(ends[1], STDIN_FILENO);
        serve_sockets(init, uid, gid);
    }
    close(ends[1]);
    return ends[0];
}

int socket_source_take(int source, int domain, int type)
{
    struct socket_request request = {domain, type};
    int fd = -1;
    char byte;

    if (fd_passing_send(source, &request, sizeof(request), -1))
        fd_passing_receive(source, &byte, 1, 0, &fd);
    return fd;
}
