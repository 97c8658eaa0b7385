/* The only calls of kill(). They have a file of their own so that the simulation can replace it. */
#include <errno.h>

#include "base/os/process.h"

bool signal_process(pid_t pid, int signal)
{
    errno = ESRCH;
    return pid > 1 && kill(pid, signal) == 0;
}

bool signal_group(pid_t group, int signal)
{
    errno = ESRCH;
    return group > 1 && kill(-group, signal) == 0;
}
