#include "worker/libexec/supervisor/credentials.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

enum {
    MOST_OWN_GROUPS = 1024
};

static bool assumed;
static uid_t job_uid;
static gid_t own_groups[MOST_OWN_GROUPS];
static int own_group_count;

/* These are raw system calls, since libc would change every thread, including the watchdog. */
#ifdef SYS_setresuid32
#define CALL(name, ...) (syscall(SYS_##name##32, __VA_ARGS__) == 0)
#else
#define CALL(name, ...) (syscall(SYS_##name, __VA_ARGS__) == 0)
#endif

bool credentials_assume(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count)
{
    if (uid == getuid())
        return true;
    own_group_count = MAX(getgroups(MOST_OWN_GROUPS, own_groups), 0);
    if (!CALL(setgroups, group_count, groups))
        return false;
    assumed = true;
    job_uid = uid;
    return CALL(setresgid, -1, gid, -1) && CALL(setresuid, -1, uid, -1);
}

void credentials_raise(void)
{
    if (assumed && !CALL(setresuid, -1, getuid(), -1))
        die("cannot return to the supervisor's account");
}

void credentials_lower(void)
{
    if (assumed && !CALL(setresuid, -1, job_uid, -1))
        die("cannot return to the job's account");
}

void credentials_restore(void)
{
    credentials_raise();
    if (assumed &&
        !(CALL(setresgid, -1, getgid(), -1) && CALL(setgroups, own_group_count, own_groups)))
        die("cannot return to the supervisor's groups");
    assumed = false;
}

bool credentials_drop_for_good(void)
{
    gid_t gid = getegid();

    return !assumed ||
           (CALL(setresgid, gid, gid, gid) && CALL(setresuid, job_uid, job_uid, job_uid));
}
