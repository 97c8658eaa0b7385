#include "base/os/thread_waits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/os/procfs.h"
#include "base/text.h"

enum {
    ARGUMENT_COUNT = 6,
    MOST_EPOLL_INFO_BYTES = 1024 * 1024
};

/* The system call in which a thread sleeps, and what has been learned from it so far. */
struct call {
    pid_t pid;
    const char *folder;
    ino_t input;
    long number;
    uint64_t arguments[ARGUMENT_COUNT];
    struct wait wait;
};

ino_t thread_input_pipe(const char *folder)
{
    struct stat info;

    return stat(path_format("%s/fd/0", folder).text, &info) == 0 && S_ISFIFO(info.st_mode)
               ? info.st_ino
               : 0;
}

static bool read_memory(const struct call *call, uint64_t address, void *to, size_t size)
{
    int fd = open(path_format("%s/mem", call->folder).text, O_RDONLY | O_CLOEXEC);
    bool is_whole = fd >= 0 && pread(fd, to, size, (off_t)address) == (ssize_t)size;

    close_once(&fd);
    return is_whole;
}

static bool has_foreign_peer(const struct call *call, int unix_socket)
{
    int process = (int)syscall(SYS_pidfd_open, call->pid, 0);
    int copy = (int)syscall(SYS_pidfd_getfd, process, unix_socket, 0);
    struct ucred peer;
    struct proc proc;
    bool is_known =
        getsockopt(copy, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0;

    close_once(&copy);
    close_once(&process);
    return is_known && peer.pid != call->pid &&
           !(procfs_read(peer.pid, &proc) && procfs_descends(&proc, getpid()));
}

static bool is_named_pipe(const char *descriptor_path)
{
    char first;

    return readlink(descriptor_path, &first, 1) == 1 && first == '/';
}

/* Notes that the thread waits to read this descriptor. Returns whether it is a pipe or a socket. */
static bool add_source(struct call *call, int fd)
{
    struct path path = path_format("%s/fd/%d", call->folder, fd);
    char protocol[32] = "";
    struct stat info;

    if (stat(path.text, &info) != 0)
        return false;
    if (S_ISSOCK(info.st_mode)) {
        getxattr(path.text, "system.sockprotoname", protocol, sizeof(protocol) - 1);
        call->wait.has_outside_source |=
            !text_starts_with(protocol, "UNIX") || has_foreign_peer(call, fd);
        return call->wait.has_events = true;
    }
    call->wait.has_outside_source |= S_ISFIFO(info.st_mode) && is_named_pipe(path.text);
    if (S_ISFIFO(info.st_mode) && call->wait.pipe != call->input &&
        (info.st_ino == call->input || info.st_ino == thread_input_pipe(call->folder)))
        call->wait.pipe = info.st_ino;
    return S_ISFIFO(info.st_mode);
}

static void set_timeout_ms(struct call *call, uint64_t argument)
{
    call->wait.timeout_us = (int)argument < 0 ? NEVER_US : (int)argument * MILLISECOND_US;
}

/* `address` is that of a timespec or a timeval, whose second field has `per_us` units in a µs. */
static void set_timeout_at(struct call *call, uint64_t address, long per_us)
{
    long parts[2] = {0};

    if (address && read_memory(call, address, parts, sizeof(parts)))
        call->wait.timeout_us = MIN(parts[0], INT32_MAX) * SECOND_US + parts[1] / per_us;
}

static bool add_poll_sources(struct call *call)
{
    struct pollfd fds[FD_SETSIZE];
    size_t count = (unsigned)call->arguments[1];

    if (count > ARRAY_LEN(fds) || !read_memory(call, call->arguments[0], fds, count * sizeof(*fds)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (fds[i].events)
            add_source(call, fds[i].fd);
    return call->wait.has_events = true;
}

static bool add_select_sources(struct call *call)
{
    size_t count = MIN((unsigned)call->arguments[0], FD_SETSIZE);
    fd_set readable = {0};

    if (!read_memory(call, call->arguments[1], &readable, howmany(count, CHAR_BIT)))
        return false;
    for (int fd = 0; fd < (int)count; fd++)
        if (FD_ISSET(fd, &readable))
            add_source(call, fd);
    return call->wait.has_events = true;
}

static bool add_epoll_sources(struct call *call)
{
    struct buffer info = {0};
    struct error error;
    bool is_known =
        file_read(path_format("%s/fdinfo/%d", call->folder, (int)call->arguments[0]).text,
                  MOST_EPOLL_INFO_BYTES, &info, &error);

    /* Each descriptor has a line that starts like "tfd: 5 events: 19". */
    for (char *at = (char *)buffer_text(&info); is_known && (at = strstr(at, "tfd:"));) {
        int fd = (int)strtol(at + strlen("tfd:"), &at, 10);

        if (text_starts_with(at, " events:") &&
            strtoul(at + strlen(" events:"), NULL, 16) & (EPOLLIN | EPOLLOUT))
            add_source(call, fd);
    }
    buffer_free(&info);
    call->wait.has_events = true;
    return is_known;
}

/* Fills in what the call waits for. Returns false for a call that does not wait for an event. */
static bool decode(struct call *call)
{
    const uint64_t *arguments = call->arguments;

    switch (call->number) {
    case SYS_read:
    case SYS_readv:
    case SYS_splice:
    case SYS_recvfrom:
    case SYS_recvmsg:
        return add_source(call, (int)arguments[0]);
#ifdef SYS_poll /* Newer architectures have only the successors of these calls. */
    case SYS_pause:
        return true;
    case SYS_poll:
        set_timeout_ms(call, arguments[2]);
        return add_poll_sources(call);
    case SYS_select:
        set_timeout_at(call, arguments[4], 1);
        return add_select_sources(call);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        set_timeout_ms(call, arguments[3]);
        return add_epoll_sources(call);
    case SYS_epoll_pwait2:
        set_timeout_at(call, arguments[3], 1000);
        return add_epoll_sources(call);
    case SYS_ppoll:
        set_timeout_at(call, arguments[2], 1000);
        return add_poll_sources(call);
    case SYS_pselect6:
        set_timeout_at(call, arguments[4], 1000);
        return add_select_sources(call);
    case SYS_restart_syscall: /* A poll goes on under this number after a stop or a freeze. */
        set_timeout_ms(call, arguments[2]);
        return strstr(kernel_read(call->folder, "wchan").text, "poll") && add_poll_sources(call);
    case SYS_futex:
        return !arguments[3];
    case SYS_rt_sigtimedwait:
        return !arguments[2];
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    default:
        return false;
    }
}

/*
 * With Yama's ptrace_scope at 2 or 3, a parent sees only the kernel function in which its child
 * sleeps. That shows a plain read of a pipe, though not which pipe, and a wait for a child.
 */
static struct wait wait_by_function(const char *folder)
{
    struct kernel_text function = kernel_read(folder, "wchan");
    struct wait wait = {WAIT_BUSY, .timeout_us = NEVER_US, .is_obscured = true};

    if (strstr(function.text, "pipe_read") || strcmp(function.text, "pipe_wait") == 0) {
        wait.pipe = thread_input_pipe(folder);
        wait.kind = wait.pipe ? WAIT_READING : WAIT_IDLE;
    } else if (strcmp(function.text, "do_wait") == 0) {
        wait.kind = WAIT_IDLE;
    }
    return wait;
}

static bool is_sleep(const struct call *call)
{
    bool is_select = call->number == SYS_pselect6;

#ifdef SYS_select
    is_select |= call->number == SYS_select;
#endif
    return call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep ||
           (is_select && !call->arguments[0]);
}

struct wait wait_of_thread(pid_t pid, const char *folder, ino_t input)
{
    struct kernel_text shown = kernel_read(folder, "syscall");
    struct call call = {pid, folder, input, .wait.timeout_us = NEVER_US};
    char *at;

    if (!*shown.text)
        return wait_by_function(folder);
    call.number = strtol(shown.text, &at, 10);
    if (at == shown.text)
        return call.wait;
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        call.arguments[i] = strtoull(at, &at, 16);
    call.wait.call = call.number + 1;
    call.wait.is_sleep = is_sleep(&call);
    if (!decode(&call))
        return (struct wait){WAIT_BUSY, .is_sleep = call.wait.is_sleep, .call = call.wait.call};
    call.wait.kind = call.wait.pipe ? WAIT_READING
                     : call.wait.has_outside_source || call.wait.timeout_us != NEVER_US ? WAIT_BUSY
                                                                                        : WAIT_IDLE;
    return call.wait;
}
