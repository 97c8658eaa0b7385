#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/files.h"
#include "proto/files/archive.h"

#define DRAFT_NAME ".gpool-fetch-draft"
enum {
    PIECES_PER_WRITE_OUT = 32
};

struct unpacker {
    struct unpacking *out;
    struct archive_source source;
    struct error *error;
    char path[PATH_MAX], parent[PATH_MAX];
    int parent_fd;
    uint8_t piece[ARCHIVE_PIECE_BYTES];
};

static bool take(struct unpacker *unpacker, void *data, size_t size)
{
    return unpacker->source.read(unpacker->source.context, data, size, unpacker->error);
}

static bool cannot_write(struct unpacker *unpacker)
{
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
    bool placed =
        is_whole && (renameat(unpacker->parent_fd, DRAFT_NAME, unpacker->parent_fd, name) == 0 ||
                     cannot_write(unpacker));

    if (!placed)
        unlinkat(unpacker->parent_fd, DRAFT_NAME, 0);
    return placed;
}

static bool unpack_file(struct unpacker *unpacker, const char *name, mode_t mode, uint64_t left)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(unpacker->parent_fd, name, flags, mode);
    bool replaces = fd < 0 && errno == EEXIST;

    if (replaces) {
        unlinkat(unpacker->parent_fd, DRAFT_NAME, 0);
        fd = openat(unpacker->parent_fd, DRAFT_NAME, flags, mode);
    }
    if (fd < 0)
        return cannot_write(unpacker);

    bool written = true;
    unsigned pieces = 0;

    for (size_t size; written && left; left -= size) {
        size = MIN(left, sizeof(unpacker->piece));
        written = take(unpacker, unpacker->piece, size) &&
                  (write_all(fd, unpacker->piece, size) || cannot_write(unpacker));
        unpacker->out->bytes += size;
        /* As for a shelf. */
        if (size == sizeof(unpacker->piece) && ++pieces % PIECES_PER_WRITE_OUT == 0)
            sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    if (close(fd) != 0 && written)
        written = cannot_write(unpacker);
    if (!written && !replaces)
        unlinkat(unpacker->parent_fd, name, 0);
    return replaces ? put_in_place(unpacker, name, written) : written;
}

static bool unpack_link(struct unpacker *unpacker, const char *name, uint64_t size)
{
    char target[PATH_MAX] = "";

    if (size >= sizeof(target))
        return FAIL(unpacker->error, "the link %s is too long", unpacker->path);
    if (!take(unpacker, target, size))
        return false;
    if (!link_stays_inside(unpacker->path, target))
        return FAIL(unpacker->error, "the link %s leads outside the folder", unpacker->path);
    unlinkat(unpacker->parent_fd, DRAFT_NAME, 0);
    return (symlinkat(target, unpacker->parent_fd, DRAFT_NAME) == 0 || cannot_write(unpacker)) &&
           put_in_place(unpacker, name, true);
}

/* Git's hooks and ssh's keys would let whoever made the archive run things here. */
static bool is_allowed(const struct patterns *allowed, char *path)
{
    bool is_sound = patterns_judge(*allowed, path, NULL) >= CHOICE_INSIDE;

    for (char *part = path, *end; is_sound && part; part = *end ? end + 1 : NULL) {
        bool is_named = false;

        end = strchrnul(part, '/');

        char kept = *end;

        *end = '\0';
        for (size_t i = 0; name_stays_behind(part) && i < allowed->count; i++) {
            enum choice choice = patterns_judge((struct patterns){&allowed->all[i], 1}, path, NULL);

            is_named |= choice == CHOICE_NAMED || choice == CHOICE_ON_THE_WAY;
        }
        is_sound = is_named || !name_stays_behind(part);
        *end = kept;
    }
    return is_sound;
}

static bool unpack_entry(struct unpacker *unpacker, const uint8_t *header)
{
    mode_t mode = (mode_t)get_big_endian(header + 1, 2) & ACCESSPERMS;
    uint64_t len = get_big_endian(header + 3, 2), size = get_big_endian(header + 5, 8);
    char *path = unpacker->path;

    if (len >= sizeof(unpacker->path) || !*header || !strchr("dfl", *header) ||
        (*header == 'd' && size))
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
    unpacker->out->files++;
    return *header == 'f' ? unpack_file(unpacker, name, mode, size)
                          : unpack_link(unpacker, name, size);
}

bool archive_unpack(struct unpacking *unpacking, struct archive_source source, struct error *error)
{
    struct unpacker *unpacker = xcalloc(1, sizeof(*unpacker));
    uint8_t header[ARCHIVE_HEADER_BYTES];
    bool sound;

    unpacker->out = unpacking;
    unpacker->source = source;
    unpacker->error = error;
    unpacker->parent_fd = -1;
    while ((sound = take(unpacker, header, sizeof(header))) && *header != 'e' &&
           (sound = unpack_entry(unpacker, header)))
        continue;
    close_once(&unpacker->parent_fd);
    free(unpacker);
    return sound;
}
