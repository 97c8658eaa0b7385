#include "worker/libexec/replica/child.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/spawn.h"

struct child child_start(char **argv, int input, int output)
{
    struct child child = {argv[0]};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;

    /* Signals go to the whole job. This process blocks them, and leaves them to the program. */
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigemptyset(&signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    int cause = posix_spawnp(&child.pid, argv[0], &actions, &attributes, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (cause) {
        cause = spawn_search_errno(argv[0], cause);
        log_line("cannot run '%s': %s", argv[0],
                 cause == ENOENT ? "command not found" : strerror(cause));
        _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    }
    sigaddset(&signals, SIGCHLD);
    child.ended_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return child;
}

bool child_has_ended(struct child *child, bool waits)
{
    struct signalfd_siginfo info;

    while (read(child->ended_fd, &info, sizeof(info)) > 0)
        continue;
    /* This also reaps the program's orphans. */
    for (int status, ended; child->pid && (ended = waitpid(-1, &status, waits ? 0 : WNOHANG));) {
        if (ended == child->pid)
            child->status = status;
        if (ended == child->pid || ended < 0)
            child->pid = 0;
    }
    return !child->pid;
}

int child_exit_status(const struct child *child, bool has_served, const char *complaint)
{
    int signal = WIFSIGNALED(child->status) ? WTERMSIG(child->status) : 0;
    int code = signal ? SIGNAL_EXIT_BASE + signal : WEXITSTATUS(child->status);
    bool has_crashed =
        signal == SIGSEGV || signal == SIGABRT || signal == SIGILL || signal == SIGBUS;

    if (has_served || (signal && !has_crashed))
        return code == EXIT_CANNOT_RUN || code == EXIT_NOT_FOUND ? EXIT_FAILURE : code;
    log_line("'%s' ended with status %d %s; it is not started again", child->name, code, complaint);
    return EXIT_CANNOT_RUN;
}
