#include "proto/files/copy_mark.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"

/* A worker names its scratch folder and the copies in it like this. */
#define COPY_PATTERN "*/gpool-+([0-9a-f])/job-+([0-9])-+([0-9])+(-+([0-9]))"

void copy_mark_current(void)
{
    struct path folder;

    if (!getcwd(folder.text, sizeof(folder.text)))
        return;
    for (char *slash; (slash = strrchr(folder.text, '/')); *slash = '\0')
        if (fnmatch(COPY_PATTERN, folder.text, FNM_EXTMATCH) == 0)
            chmod(folder.text, S_IRWXU | S_ISVTX);
}

bool copy_is_marked(const char *copy)
{
    struct stat info;

    return lstat(copy, &info) == 0 && info.st_mode & S_ISVTX;
}
