#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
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
    MOST_PASSED_FDS = 8,
    SHORTEST_SLICE_NS = 100000
};

bool daemon_claim(const char *state, struct error *error)
{
    struct flock whole = {.l_type = F_WRLCK};

    if (!folder_make_private(state, error))
        return false;

    int fd = open(path_format("%s/lock", state).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return FAIL(error, "cannot write in %s: %s", state, strerror(errno));
    if (fcntl(fd, F_SETLK, &whole) == 0)
        return true;
    close(fd);
    return FAIL(error, "process %d already uses %s; stop it, or give another --state",
                (int)daemon_pid(state), state);
}

pid_t daemon_pid(const char *state)
{
    struct flock holder = {.l_type = F_WRLCK};
    int fd = open(path_format("%s/lock", state).text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    bool held = fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;

    close(fd);
    return held ? holder.l_pid : 0;
}

sigset_t signals_block_all(void)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void signals_restore(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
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

void process_wake_promptly(bool promptly)
{
    /* The kernel's struct sched_attr. Before Linux 6.12 the slice is ignored. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = promptly ? SHORTEST_SLICE_NS : 0;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void exit_at_once(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_FAILURE);
}

void process_exit_on_bad_memory(void)
{
    signal(SIGBUS, exit_at_once);
    signal(SIGSEGV, exit_at_once);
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

bool program_find(const char *name, struct path *path, struct error *error)
{
    static const char *const places[] = {"", "../libexec/gpool/", "../../bin/"};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return FAIL(error, "cannot find %s: /proc/self/exe: %s", name, strerror(errno));

    const char *folder = dirname(self);

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        *path = path_format("%s/%s%s", folder, places[i], name);
        if (access(path->text, X_OK) == 0)
            return true;
    }
    return FAIL(error, "%s is missing from %s and from ../libexec/gpool; install gpool again", name,
                folder);
}

bool front_ends_find(struct path *folder, struct error *error)
{
    struct path found;

    return program_find("slurm", &found, error) &&
           (realpath(found.text, folder->text) ||
            FAIL(error, "cannot find %s: %s", found.text, strerror(errno)));
}

pid_t program_start(char *const argv[], const int *fds, int fd_count, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int copies[MOST_PASSED_FDS], failed = 0;
    pid_t pid = -1;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < fd_count; i++) {
        /* Copied out of the way first, since a source may be another's target. */
        copies[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, fd_count);
        if (fds[i] >= 0 && copies[i] < 0)
            failed = errno;
        else if (copies[i] < 0)
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, copies[i], i);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, fd_count);
    if (!failed)
        failed = posix_spawn(&pid, argv[0], &actions, &attributes, argv, environ);
    for (int i = 0; i < fd_count; i++)
        if (copies[i] >= 0)
            close(copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failed)
        error_set(error, "cannot start %s: %s", argv[0], strerror(failed));
    return failed ? -1 : pid;
}

const char *account_name(void)
{
    static char name[256];

    if (!*name) {
        const struct passwd *account = getpwuid(geteuid());

        if (account)
            snprintf(name, sizeof(name), "%s", account->pw_name);
        else
            snprintf(name, sizeof(name), "%u", (unsigned)geteuid());
    }
    return name;
}
