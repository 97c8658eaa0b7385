/* Unpacks an archive without trusting its paths or links; see archive.h. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/os/files.h"
#include "proto/files/archive.h"

enum {
    PIECES_PER_WRITE_OUT = 32
};

struct unpacker {
    struct unpacking *out;
    struct archive_source source;
    struct error *error;
    char path[PATH_MAX], parent[PATH_MAX];
    char draft[64];
    uint64_t left;         /* unread bytes of the current entry's content */
    struct buffer folders; /* the NUL-terminated paths of the folders to stamp at the end */
    int parent_fd;
    uint8_t piece[ARCHIVE_PIECE_BYTES];
};

static bool read_from_file(void *file, void *data, size_t size, struct error *error)
{
    return fread(data, 1, size, file) == size || FAIL(error, "the archive is cut short");
}

struct archive_source archive_file_source(FILE *file)
{
    return (struct archive_source){read_from_file, file};
}

static bool take(struct unpacker *unpacker, void *data, size_t size)
{
    return unpacker->source.read(unpacker->source.context, data, size, unpacker->error);
}

static bool take_content(struct unpacker *unpacker, void *data, size_t size)
{
    unpacker->left -= size;
    return take(unpacker, data, size);
}

static bool cannot_write(struct unpacker *unpacker)
{
    return FAIL(unpacker->error, "cannot write %s: %s", unpacker->path,
                errno == ELOOP || errno == ENOTDIR ? "a link or a file is in the way"
                                                   : strerror(errno));
}

/* `len` is the length of the folder's path, with which the entry's path begins. */
static bool make_folder(struct unpacker *unpacker, int above, const char *name, mode_t mode,
                        size_t len)
{
    if (mkdirat(above, name, mode) != 0)
        return errno == EEXIST;
    if (unpacker->out->stamp_s) {
        buffer_add(&unpacker->folders, unpacker->path, len);
        buffer_add(&unpacker->folders, "", 1);
    }
    return true;
}

static void stamp(const struct unpacker *unpacker, int folder_fd, const char *name,
                  const char *path)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, walk_stamp(unpacker->out->stamp_s, path)};

    utimensat(folder_fd, name, times, AT_SYMLINK_NOFOLLOW);
}

/* Opens the entry's folder one component at a time, following no link, and creates missing ones. */
static bool enter_parent(struct unpacker *unpacker, const char *name)
{
    size_t len = (size_t)(name - unpacker->path);
    char parts[PATH_MAX], *rest = parts;

    if (unpacker->parent_fd >= 0 && strlen(unpacker->parent) == len &&
        memcmp(unpacker->parent, unpacker->path, len) == 0)
        return true;
    close_once(&unpacker->parent_fd);
    *(char *)mempcpy(unpacker->parent, unpacker->path, len) = '\0';
    memcpy(parts, unpacker->parent, len + 1);
    unpacker->parent_fd = fcntl(unpacker->out->folder_fd, F_DUPFD_CLOEXEC, 0);
    for (const char *part; unpacker->parent_fd >= 0 && *(part = strsep(&rest, "/"));) {
        int above = unpacker->parent_fd;

        unpacker->parent_fd =
            make_folder(unpacker, above, part, ACCESSPERMS, (size_t)(part - parts) + strlen(part))
                ? openat(above, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                : -1;
        close(above);
    }
    return unpacker->parent_fd >= 0 || cannot_write(unpacker);
}

static bool put_in_place(struct unpacker *unpacker, const char *name, bool is_whole)
{
    int folder = unpacker->parent_fd;

    if (is_whole && unpacker->out->stamp_s)
        stamp(unpacker, folder, unpacker->draft, unpacker->path);

    bool placed = is_whole &&
                  (renameat(folder, unpacker->draft, folder, name) == 0 || cannot_write(unpacker));

    if (!placed)
        unlinkat(folder, unpacker->draft, 0);
    unpacker->out->files += placed;
    return placed;
}

static bool unpack_file(struct unpacker *unpacker, const char *name, mode_t mode)
{
    int fd =
        openat(unpacker->parent_fd, unpacker->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0)
        return cannot_write(unpacker);

    bool written = true;
    unsigned pieces = 0;

    while (written && unpacker->left) {
        size_t size = MIN(unpacker->left, sizeof(unpacker->piece));

        written = take_content(unpacker, unpacker->piece, size) &&
                  (write_all(fd, unpacker->piece, size) || cannot_write(unpacker));
        unpacker->out->bytes += size;
        /* Start writeback early, since a burst of it later would delay a daemon's commits. */
        if (size == sizeof(unpacker->piece) && ++pieces % PIECES_PER_WRITE_OUT == 0)
            sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    if (close(fd) != 0 && written)
        written = cannot_write(unpacker);
    return put_in_place(unpacker, name, written);
}

static bool unpack_link(struct unpacker *unpacker, const char *name)
{
    char target[PATH_MAX] = "";

    if (unpacker->left >= sizeof(target))
        return FAIL(unpacker->error, "the link %s is too long", unpacker->path);
    if (!take_content(unpacker, target, unpacker->left))
        return false;
    if (!link_stays_inside(unpacker->path, target))
        return FAIL(unpacker->error, "the link %s leads outside the folder", unpacker->path);
    return (symlinkat(target, unpacker->parent_fd, unpacker->draft) == 0 ||
            cannot_write(unpacker)) &&
           put_in_place(unpacker, name, true);
}

static bool unpack_entry(struct unpacker *unpacker, const uint8_t *header)
{
    mode_t mode = (mode_t)get_big_endian(header + 1, 2) & ACCESSPERMS;
    uint64_t len = get_big_endian(header + 3, 2);
    char *path = unpacker->path;

    unpacker->left = get_big_endian(header + 5, 8);

    if (len >= sizeof(unpacker->path) || !*header || !strchr("dfl", *header) ||
        (*header == 'd' && unpacker->left))
        return FAIL(unpacker->error, "the archive is malformed");
    if (!take(unpacker, path, len))
        return false;
    path[len] = '\0';
    if (strlen(path) != len || !path_stays_inside(path))
        return FAIL(unpacker->error, "the path '%s' leads outside the folder", path);
    /* An unwanted file, such as a Git hook or an ssh key, would let the sender run code here. */
    if (unpacker->out->allowed && !patterns_take(*unpacker->out->allowed, path))
        return FAIL(unpacker->error, "%s is not among the paths that were asked for", path);

    const char *name = path_base(path);

    if (!enter_parent(unpacker, name))
        return false;
    if (*header == 'd')
        return make_folder(unpacker, unpacker->parent_fd, name, mode | S_IRWXU, len) ||
               cannot_write(unpacker);
    return *header == 'f' ? unpack_file(unpacker, name, mode) : unpack_link(unpacker, name);
}

bool archive_unpack(struct unpacking *unpacking, struct archive_source source, struct error *error)
{
    struct unpacker *unpacker = xcalloc(1, sizeof(*unpacker));
    uint8_t header[ARCHIVE_HEADER_BYTES];
    bool sound;
    uint64_t own;

    unpacker->out = unpacking;
    unpacker->source = source;
    unpacker->error = error;
    unpacker->parent_fd = -1;
    randombytes_buf(&own, sizeof(own));
    snprintf(unpacker->draft, sizeof(unpacker->draft), FETCH_WORK_PREFIX "draft-%" PRIx64, own);
    while ((sound = take(unpacker, header, sizeof(header))) && *header != 'e' &&
           (sound = unpack_entry(unpacker, header)))
        continue;
    /* Folders are stamped last, because creating a file in one changes its mtime. */
    for (size_t at = 0; at < unpacker->folders.len; at += strlen(unpacker->folders.data + at) + 1)
        stamp(unpacker, unpacking->folder_fd, unpacker->folders.data + at,
              unpacker->folders.data + at);
    buffer_free(&unpacker->folders);
    close_once(&unpacker->parent_fd);
    free(unpacker);
    return sound;
}
