#include "base/os/privileges.h"

#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

bool privileges_drop(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count)
{
    return uid == geteuid() ||
           (setgroups(group_count, groups) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0);
}
