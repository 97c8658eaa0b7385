#include "worker/ipc/scratch.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/files.h"

bool scratch_make_folder(const char *path, uid_t uid, gid_t gid, struct error *error)
{
    struct path copy = path_format("%s", path);
    const char *scratch = dirname(copy.text);
    struct stat info;

    if (!folders_make_above(scratch, 0755) || (mkdir(scratch, 0700) != 0 && errno != EEXIST) ||
        lstat(scratch, &info) != 0)
        return FAIL(error, "cannot create %s: %s; give the worker another --scratch", scratch,
                    strerror(errno));
    /* The scratch folder is usually in a shared place, where anyone could have made it first. */
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid())
        return FAIL(error, "%s is not the worker's own; remove it, or give another --scratch",
                    scratch);
    if (chmod(scratch, 0711) != 0 || (mkdir(path, 0700) != 0 && errno != EEXIST) ||
        (uid != geteuid() && lchown(path, uid, gid) != 0))
        return FAIL(error, "cannot create %s: %s", path, strerror(errno));
    return true;
}
