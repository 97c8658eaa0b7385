#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/files.h"
#include "proto/files/archive.h"

enum {
    PIECES_PER_WRITE_OUT = 32
};

struct unpacker {
    struct unpacking *out;
    struct archive_source source;
    struct error *error;
    char path[PATH_MAX], parent[PATH_MAX];
    char draft[64]; /* its own, since others may write to the same folders */
    struct error obstacle;
    bool is_blocked; /* the present entry */
    uint64_t left;   /* of its content */
    int parent_fd;
    uint8_t piece[ARCHIVE_PIECE_BYTES];
};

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
    unpacker->is_blocked = errno == ELOOP || errno == ENOTDIR || errno == EISDIR || errno == EACCES;
    return FAIL(unpacker->error, "cannot write %s: %s", unpacker->path,
                errno == ELOOP || errno == ENOTDIR ? "a link or a file is in the way"
                                                   : strerror(errno));
}

/* Opens the folder of the entry, a part at a time, and makes what is missing. */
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
            mkdirat(above, part, ACCESSPERMS) == 0 || errno == EEXIST
                ? openat(above, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                : -1;
        close(above);
    }
    return unpacker->parent_fd >= 0 || cannot_write(unpacker);
}

static bool put_in_place(struct unpacker *unpacker, const char *name, bool is_whole)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT},
                                walk_stamp(unpacker->out->stamp_s, unpacker->path)};
    int folder = unpacker->parent_fd;

    if (is_whole && unpacker->out->stamp_s)
        utimensat(folder, unpacker->draft, times, AT_SYMLINK_NOFOLLOW);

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
        /* As for a shelf. */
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

/* Git's hooks and ssh's keys would let whoever made the archive run things here. */
static bool is_allowed(const struct patterns *allowed, char *path)
{
    bool is_sound = patterns_judge(*allowed, path, NULL) >= CHOICE_INSIDE;

    for (char *part = path, *end; is_sound && part; part = *end ? end + 1 : NULL) {
        end = strchrnul(part, '/');

        char kept = *end;

        *end = '\0';
        is_sound = !name_stays_behind(part) || patterns_name(*allowed, path);
        *end = kept;
    }
    return is_sound;
}

static bool unpack_entry(struct unpacker *unpacker, const uint8_t *header)
{
    mode_t mode = (mode_t)get_big_endian(header + 1, 2) & ACCESSPERMS;
    uint64_t len = get_big_endian(header + 3, 2);
    char *path = unpacker->path;

    unpacker->left = get_big_endian(header + 5, 8);
    unpacker->is_blocked = false;

    if (len >= sizeof(unpacker->path) || !*header || !strchr("dfl", *header) ||
        (*header == 'd' && unpacker->left))
        return FAIL(unpacker->error, "the archive is malformed");
    if (!take(unpacker, path, len))
        return false;
    path[len] = '\0';
    if (strlen(path) != len || !path_stays_inside(path))
        return FAIL(unpacker->error, "the path '%s' leads outside the folder", path);
    if (unpacker->out->allowed && !is_allowed(unpacker->out->allowed, path))
        return FAIL(unpacker->error, "%s is not among the paths that were asked for", path);

    const char *name = path_base(path);

    if (!enter_parent(unpacker, name))
        return false;
    if (*header == 'd')
        return mkdirat(unpacker->parent_fd, name, mode | S_IRWXU) == 0 || errno == EEXIST ||
               cannot_write(unpacker);
    return *header == 'f' ? unpack_file(unpacker, name, mode) : unpack_link(unpacker, name);
}

static bool pass_over(struct unpacker *unpacker)
{
    bool sound = unpacker->is_blocked;

    if (sound && !*unpacker->obstacle.text)
        unpacker->obstacle = *unpacker->error;
    while (sound && unpacker->left)
        sound =
            take_content(unpacker, unpacker->piece, MIN(unpacker->left, sizeof(unpacker->piece)));
    return sound;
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
    snprintf(unpacker->draft, sizeof(unpacker->draft), ".gpool-fetch-draft-%" PRIx64, own);
    while ((sound = take(unpacker, header, sizeof(header))) && *header != 'e' &&
           (sound = unpack_entry(unpacker, header) || pass_over(unpacker)))
        continue;
    sound = sound && (!*unpacker->obstacle.text || FAIL(error, "%s", unpacker->obstacle.text));
    close_once(&unpacker->parent_fd);
    free(unpacker);
    return sound;
}
