#include "worker/supervisor/identity.h"

#include <grp.h>
#include <unistd.h>

#include "base/log.h"

enum {
    MOST_OWN_GROUPS = 1024
};

static bool assumed;
static uid_t job_uid;
static gid_t own_groups[MOST_OWN_GROUPS];
static int own_group_count;

bool identity_assume(const struct order_header *order, const gid_t *groups)
{
    if (order->uid == getuid())
        return true;
    own_group_count = MAX(getgroups(MOST_OWN_GROUPS, own_groups), 0);
    if (setgroups(order->group_count, groups) != 0)
        return false;
    assumed = true;
    job_uid = order->uid;
    return setegid(order->gid) == 0 && seteuid(order->uid) == 0;
}

void identity_pause(void)
{
    if (assumed && seteuid(getuid()) != 0)
        die("cannot return to the supervisor's account");
}

void identity_resume(void)
{
    if (assumed && seteuid(job_uid) != 0)
        die("cannot return to the job's account");
}

void identity_restore(void)
{
    identity_pause();
    if (assumed && (setegid(getgid()) != 0 || setgroups((size_t)own_group_count, own_groups) != 0))
        die("cannot return to the supervisor's groups");
    assumed = false;
}

bool identity_seal(void)
{
    gid_t gid = getegid();

    return !assumed || (setresgid(gid, gid, gid) == 0 && setresuid(job_uid, job_uid, job_uid) == 0);
}
