#include "base/os/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"

enum {
    ENDING_PATIENCE_MS = 60000
};

static bool is_ending(pid_t pid)
{
    const uint64_t stops =
        1U << (SIGKILL - 1) | 1U << (SIGTERM - 1) | 1U << (SIGINT - 1) | 1U << (SIGHUP - 1);
    static const char label[] = "\nShdPnd:";
    struct kernel_text status = kernel_read(path_format("/proc/%d", (int)pid).text, "status");
    const char *pending = strstr(status.text, label);

    /* A process that has crashed is dumping core, or has freed its memory and shows no VmSize. */
    return pending && ((strtoull(pending + strlen(label), NULL, 16) & stops) ||
                       kernel_field(status.text, "CoreDumping:") > 0 ||
                       kernel_field(status.text, "VmSize:") < 0);
}

/* Waits for the holder to exit, and not just for its lock, since its ports are closed last. */
static void await_ending_holder(const char *state)
{
    pid_t holder = daemon_lock_holder(state);
    int pidfd = holder && is_ending(holder) ? (int)syscall(SYS_pidfd_open, holder, 0) : -1;

    if (pidfd < 0)
        return;
    log_line("waiting for process %d, which is ending, to release %s", (int)holder, state);
    poll(&(struct pollfd){pidfd, POLLIN}, 1, ENDING_PATIENCE_MS);
    close(pidfd);
}

bool daemon_claim(const char *state, struct error *error)
{
    struct flock whole = {.l_type = F_WRLCK};

    if (!folder_make_private(state, error))
        return false;
    await_ending_holder(state);

    int fd = open(path_format("%s/lock", state).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return FAIL(error, "cannot write in %s: %s", state, strerror(errno));
    if (fcntl(fd, F_SETLK, &whole) == 0)
        return true;
    close(fd);
    return FAIL(error, "process %d already uses %s; stop it, or give another --state",
                (int)daemon_lock_holder(state), state);
}

pid_t daemon_lock_holder(const char *state)
{
    struct flock holder = {.l_type = F_WRLCK};
    int fd = open(path_format("%s/lock", state).text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    bool held = fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;

    close(fd);
    return held ? holder.l_pid : 0;
}

pid_t daemon_pid(const char *state)
{
    pid_t holder = daemon_lock_holder(state);

    /* Read the lock again, because is_ending is also false for a process that has just exited. */
    return holder && !is_ending(holder) ? daemon_lock_holder(state) : 0;
}

int daemon_stop_signals(void)
{
    sigset_t stops;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    /* A blocked signal is queued even when ignored, which would defeat nohup. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);

    int fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);

    if (fd < 0)
        die("cannot watch for signals: %s", strerror(errno));
    return fd;
}

void daemon_raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int daemon_ready_fd(const char *flag_value)
{
    return flag_value ? (int)strtol(flag_value, NULL, 10) : -1;
}

void daemon_report_ready(int *fd, const char *line)
{
    if (*fd < 0)
        return;
    dprintf(*fd, "%s\n", line);
    *fd = -1;
}

void daemon_notify_manager(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {AF_UNIX};

    if (!path || strlen(path) > sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, strlen(path));
    if (*path == '@')
        *address.sun_path = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    sendto(fd, "READY=1", strlen("READY=1"), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close_once(&fd);
}
