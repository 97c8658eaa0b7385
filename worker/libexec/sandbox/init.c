#include "worker/libexec/sandbox/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/fd_passing.h"
#include "worker/ipc/sandbox.h"
#include "worker/libexec/sandbox/network.h"

enum {
    LONGEST_PAUSE_MS = 100
};

static void note_other(void *found, const char *name)
{
    *(bool *)found |= strtol(name, NULL, 10) > 1;
}

static bool is_alone(void)
{
    bool found = false;

    folder_each("/proc", note_other, &found);
    return !found;
}

_Noreturn void init_run(void)
{
    struct signalfd_siginfo child_signal;
    int first_fd = -1, pause_ms = -1;
    sigset_t child;
    char byte;

    closefrom(STDERR_FILENO);
    /* A job under the same account must not reach the program's file through /proc/1/exe. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, SANDBOX_PROGRAM);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);

    int children_fd = signalfd(-1, &child, 0);
    bool continues = children_fd >= 0 && write_all(STDOUT_FILENO, "", 1);

    while (continues) {
        struct pollfd items[] = {{STDIN_FILENO, POLLIN}, {children_fd, POLLIN}, {first_fd, POLLIN}};

        poll(items, ARRAY_LEN(items), pause_ms);
        if (items[0].revents)
            continues = fd_passing_receive(STDIN_FILENO, &byte, 1, 0, &first_fd) && first_fd >= 0;
        if (items[1].revents && read_all(children_fd, &child_signal, sizeof(child_signal)))
            while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
                continue;
        if (items[2].revents)
            close_once(&first_fd);
        /* Shells are the supervisor's children, so nothing tells this process when they end. */
        if (items[2].revents || pause_ms > 0) {
            continues &= !is_alone();
            pause_ms = MIN(MAX(2 * pause_ms, 1), LONGEST_PAUSE_MS);
        }
    }
    /* The supervisor limits this wait, as it does for any process that a job leaves behind. */
    network_flush(STDIN_FILENO);
    _exit(EXIT_SUCCESS);
}
