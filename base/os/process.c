#include "base/os/process.h"

#include <pwd.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_SLICE_NS = 100000
};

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

void process_wake_promptly(bool promptly)
{
    /* This is the kernel's struct sched_attr. Kernels before 6.12 ignore `slice_ns`. */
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
