#include "tools/files/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/client/system_tools.h"

enum {
    /* How often to retry when another program takes a name between the check and the rename. */
    MOST_TRIES = 100,
    COMPARED_BYTES = 64 * 1024
};

/* A name in an open folder, or a whole path if the descriptor is AT_FDCWD. */
struct place {
    int folder_fd;
    const char *name;
};

static struct place at_path(const char *path)
{
    return (struct place){AT_FDCWD, path};
}

/* Fails with EEXIST if the new name is taken. */
static bool rename_if_free(struct place from, struct place to)
{
    if (renameat2(from.folder_fd, from.name, to.folder_fd, to.name, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    /* NFS lacks RENAME_NOREPLACE, but making a hard link also fails if the name is taken. */
    if (linkat(from.folder_fd, from.name, to.folder_fd, to.name, 0) == 0)
        return unlinkat(from.folder_fd, from.name, 0) == 0;
    return errno != EEXIST && errno != EXDEV &&
           renameat(from.folder_fd, from.name, to.folder_fd, to.name) == 0;
}

/* The path by which a child process reaches the place, if it has the folder open as `child_fd`. */
static struct path path_for_child(struct place place, int child_fd)
{
    return place.folder_fd == AT_FDCWD ? path_format("%s", place.name)
                                       : path_format("/proc/self/fd/%d/%s", child_fd, place.name);
}

/* Needed when a folder is a mount point. mv removes its source only once the copy is complete. */
static bool move_across_filesystems(struct place from, struct place to)
{
    struct path source = path_for_child(from, 3), target = path_for_child(to, 4);
    struct error error;
    int status =
        system_run(WORDS("mv", "-T", "--", source.text, target.text),
                   (int[]){-1, -1, STDERR_FILENO, from.folder_fd, to.folder_fd}, 5, &error);

    errno = EXDEV;
    return status == 0;
}

static bool move_in(const char *source, struct place to)
{
    if (rename_if_free(at_path(source), to))
        return true;
    if (errno != EXDEV)
        return false;

    struct path name = path_format(FETCH_WORK_PREFIX "draft-%d", getpid());
    struct place draft = {to.folder_fd, name.text};
    bool moved = move_across_filesystems(at_path(source), draft) && rename_if_free(draft, to);
    int cause = errno;

    unlinkat(draft.folder_fd, draft.name, 0);
    errno = cause;
    return moved;
}

/* Each merge makes a new folder, so a file that was moved aside is never overwritten. */
static bool make_aside_folder(struct merge *merge)
{
    struct path top = path_format("%s/" REPLACED_FOLDER, merge->folder);
    struct error error;

    if (mkdir(top.text, ACCESSPERMS) == 0)
        file_write(path_format("%s/.gitignore", top.text).text, "*\n", 2, &error);
    for (unsigned number = 1;; number++) {
        struct path aside = number == 1
                                ? path_format(REPLACED_FOLDER "/%s", merge->label)
                                : path_format(REPLACED_FOLDER "/%s.%u", merge->label, number);

        /* The folder is private, because the folders that the old files came from may have been. */
        if (mkdir(path_format("%s/%s", merge->folder, aside.text).text, 0700) == 0) {
            merge->aside = aside;
            return true;
        }
        if (errno != EEXIST)
            return false;
    }
}

/*
 * Whether a file can be moved to this path in the aside folder: the name is unused, and each of its
 * parents is a folder or does not exist yet.
 */
static bool is_free_aside(const struct merge *merge, const char *path)
{
    struct stat info;

    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        if (lstat(
                path_format("%s/%s/%.*s", merge->folder, merge->aside.text, (int)(end - path), path)
                    .text,
                &info) != 0)
            return true;
        if (!S_ISDIR(info.st_mode))
            return false;
    }
    return false;
}

static bool move_aside(struct merge *merge, struct place old, const char *path)
{
    /* One merge can move the same path aside twice, and then it needs a second aside folder. */
    if ((!*merge->aside.text || !is_free_aside(merge, path)) && !make_aside_folder(merge))
        return false;

    struct path new_path = path_format("%s/%s", merge->aside.text, path),
                whole = path_format("%s/%s", merge->folder, new_path.text);

    if (!folders_make_above(whole.text, ACCESSPERMS))
        return false;
    if (renameat(old.folder_fd, old.name, AT_FDCWD, whole.text) != 0 &&
        !(errno == EXDEV && move_across_filesystems(old, at_path(whole.text))))
        return errno == ENOENT; /* Another program has just moved it. */
    merge->note_move(merge->context, path, new_path.text);
    return true;
}

/* Returns the folder's descriptor, or -1 with errno set. A file in its way is moved aside. */
static int open_or_make_folder(struct merge *merge, struct place place, const char *path,
                               mode_t mode)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        int fd = openat(place.folder_fd, place.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (fd >= 0)
            return fd;
        if (errno == ENOENT ? mkdirat(place.folder_fd, place.name, mode) != 0 && errno != EEXIST
                            : errno != ENOTDIR || !move_aside(merge, place, path))
            return -1;
    }
    return -1;
}

/* Opens the folder that will contain `path`, and makes any folders that are missing. */
static int open_parent(struct merge *merge, const char *path)
{
    struct path above = path_format("%s", path);
    int fd = open(merge->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    for (char *name = above.text, *slash; fd >= 0 && (slash = strchr(name, '/'));
         name = slash + 1) {
        int outer = fd;

        *slash = '\0';
        fd = open_or_make_folder(merge, (struct place){outer, name}, above.text, ACCESSPERMS);
        *slash = '/';
        close(outer);
    }
    return fd;
}

static bool links_agree(const char *source, struct place old)
{
    char new_target[PATH_MAX] = "", old_target[PATH_MAX] = "";

    return readlink(source, new_target, sizeof(new_target) - 1) > 0 &&
           readlinkat(old.folder_fd, old.name, old_target, sizeof(old_target) - 1) > 0 &&
           strcmp(new_target, old_target) == 0;
}

static bool contents_agree(const char *source, struct place old, uint64_t size)
{
    static char new_bytes[COMPARED_BYTES], old_bytes[COMPARED_BYTES];
    int new_fd = open(source, O_RDONLY | O_CLOEXEC),
        old_fd = openat(old.folder_fd, old.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool agree = new_fd >= 0 && old_fd >= 0;

    for (size_t piece; agree && size; size -= piece) {
        piece = MIN(size, COMPARED_BYTES);
        agree = read_all(new_fd, new_bytes, piece) && read_all(old_fd, old_bytes, piece) &&
                memcmp(new_bytes, old_bytes, piece) == 0;
    }
    close_once(&new_fd);
    close_once(&old_fd);
    return agree;
}

/*
 * Returns true if the old file has the same contents, and so can stay. Its modification time is
 * then updated, so that tools like make see it as new.
 */
static bool keep_if_same(const char *source, const struct stat *new, struct place place,
                         const struct stat *old)
{
    if (S_ISLNK(new->st_mode))
        return links_agree(source, place);
    if (!S_ISREG(old->st_mode) || old->st_size != new->st_size ||
        !contents_agree(source, place, (uint64_t) new->st_size))
        return false;
    utimensat(place.folder_fd, place.name, NULL, AT_SYMLINK_NOFOLLOW);
    if (new->st_mode & ~old->st_mode & S_IXUSR)
        fchmodat(place.folder_fd, place.name, (old->st_mode | S_IXUSR) & ALLPERMS, 0);
    return true;
}

static bool place_file(struct merge *merge, const char *source, const struct stat *new,
                       struct place place, const char *path)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        struct stat old;

        if (fstatat(place.folder_fd, place.name, &old, AT_SYMLINK_NOFOLLOW) == 0) {
            if (keep_if_same(source, new, place, &old))
                return true;
            if (!move_aside(merge, place, path))
                return false;
        }
        if (move_in(source, place))
            return true;
        if (errno != EEXIST)
            return false;
    }
    return false;
}

bool merge_entry(struct merge *merge, const char *source, const struct output_entry *entry,
                 const char *path, struct error *error)
{
    struct path from = path_format("%s/%s", source, entry->path);
    struct stat new;
    struct place place = {lstat(from.text, &new) == 0 ? open_parent(merge, path) : -1,
                          path_base(path)};
    int own = place.folder_fd >= 0 && entry->is_folder
                  ? open_or_make_folder(merge, place, path, new.st_mode &ACCESSPERMS)
                  : -1;
    bool placed = entry->is_folder
                      ? own >= 0
                      : place.folder_fd >= 0 && place_file(merge, from.text, &new, place, path);

    if (!placed)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    close_once(&own);
    close_once(&place.folder_fd);
    return placed;
}
