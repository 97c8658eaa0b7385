#include "broker/db/state_folder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/privileges.h"
#include "proto/auth/member.h"

bool state_folder_check(const char *state, struct error *error)
{
    if (path_exists(path_format("%s/store.mdb", state).text))
        return true;
    if (path_exists(path_format("%s/broker/key", state).text))
        return FAIL(error, "%s is not the broker's own folder; give --state %s/broker", state,
                    state);
    return !member_exists(state) ||
           FAIL(error, "%s holds a member's key; give the broker a --state of its own", state);
}

bool state_folder_act_as_owner(const char *state, struct error *error)
{
    struct stat info;

    if (geteuid() != 0 ||
        (stat(path_format("%s/key", state).text, &info) != 0 && stat(state, &info) != 0))
        return true;
    return privileges_drop(info.st_uid, info.st_gid, NULL, 0) ||
           FAIL(error, "cannot act as uid %u, which owns %s: %s", (unsigned)info.st_uid, state,
                strerror(errno));
}
