#include "tools/files/fetch_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/files/paths.h"
#include "tools/client/system_tools.h"

enum {
    MOST_TRIES = 100
};

static struct path lock_path(const char *folder)
{
    return path_format("%s.lock", folder);
}

/* Returns the lock's descriptor, or -1 with errno set. */
static int take_lock(const char *path, bool mentions_wait)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        struct stat held, named;

        if (fd < 0)
            return -1;
        if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            if (mentions_wait)
                log_line("waiting for another fetch of the same job into this folder");
            flock(fd, LOCK_EX);
        }
        /*
         * The previous holder removes the file, and a third fetch may have made a new one. The lock
         * counts only if the path still names this file.
         */
        if (fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino)
            return fd;
        close(fd);
    }
    errno = EBUSY;
    return -1;
}

bool fetch_folder_open(struct fetch_folder *folder, struct error *error)
{
    struct path path =
        path_format("%s/" FETCH_WORK_PREFIX "%" PRIu64, folder->destination, folder->first_job_id);
    struct stat info;

    if (*folder->path.text)
        return true;
    folder->lock_fd = folders_make_above(path.text, ACCESSPERMS)
                          ? take_lock(lock_path(path.text).text, true)
                          : -1;
    if (folder->lock_fd < 0)
        return FAIL(error, "cannot write in %s: %s", folder->destination, strerror(errno));
    if ((mkdir(path.text, 0700) != 0 && errno != EEXIST) || lstat(path.text, &info) != 0 ||
        !S_ISDIR(info.st_mode)) {
        error_set(error, "cannot create %s: %s", path.text, strerror(errno));
        unlink(lock_path(path.text).text);
        close(folder->lock_fd);
        return false;
    }
    folder->path = path;
    folder->merge_lock_fd = -1;
    /* An interrupted fetch may have left unpacked files behind. */
    folder_remove(fetch_folder_files(folder, "").text);
    return true;
}

static struct path merge_lock_path(const struct fetch_folder *folder)
{
    return path_format("%s/" FETCH_WORK_PREFIX "merge.lock", folder->destination);
}

/* A merge loses no data even without the lock, so a failure to take it is ignored. */
void fetch_folder_lock_destination(struct fetch_folder *folder)
{
    if (*folder->path.text)
        folder->merge_lock_fd = take_lock(merge_lock_path(folder).text, false);
}

struct path fetch_folder_files(const struct fetch_folder *folder, const char *name)
{
    return path_format("%s/files%s%s", folder->path.text, *name ? "/" : "", name);
}

struct path fetch_folder_chunks(const struct fetch_folder *folder, uint64_t job_id)
{
    return path_format("%s/chunks-%" PRIu64, folder->path.text, job_id);
}

void fetch_folder_close(struct fetch_folder *folder)
{
    if (!*folder->path.text)
        return;
    if (folder->merge_lock_fd >= 0)
        unlink(merge_lock_path(folder).text);
    close_once(&folder->merge_lock_fd);
    folder_remove(fetch_folder_files(folder, "").text);
    rmdir(folder->path.text);
    unlink(lock_path(folder->path.text).text);
    close(folder->lock_fd);
    *folder->path.text = '\0';
}
