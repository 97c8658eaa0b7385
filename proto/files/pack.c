/* Writes an archive; see archive.h. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/os/files.h"
#include "proto/files/archive.h"

struct packer {
    struct walk caller_walk;
    struct archive_sink sink;
    uint64_t files;
    uint8_t piece[ARCHIVE_PIECE_BYTES];
};

static bool write_to_file(void *file, const void *data, size_t size, struct error *error)
{
    return fwrite(data, 1, size, file) == size ||
           FAIL(error, "cannot write the archive: %s", strerror(errno));
}

struct archive_sink archive_file_sink(FILE *file)
{
    return (struct archive_sink){write_to_file, file};
}

static bool write_header(struct packer *packer, char kind, mode_t mode, const char *path,
                         uint64_t size, struct error *error)
{
    uint8_t header[ARCHIVE_HEADER_BYTES] = {(uint8_t)kind};

    put_big_endian(header + 1, mode & ACCESSPERMS, 2);
    put_big_endian(header + 3, strlen(path), 2);
    put_big_endian(header + 5, size, 8);
    return packer->sink.write(packer->sink.context, header, sizeof(header), error) &&
           packer->sink.write(packer->sink.context, path, strlen(path), error);
}

static bool write_file(struct packer *packer, const struct walk_entry *entry, struct error *error)
{
    /* O_NONBLOCK, because the file may have been replaced by a FIFO since the walk saw it. */
    int fd = walk_open(entry, O_NONBLOCK | O_NOCTTY);
    uint64_t left = (uint64_t)entry->info.st_size;

    if (fd < 0)
        return walk_cannot_read(&packer->caller_walk, entry->path, error);

    bool written = write_header(packer, 'f', entry->info.st_mode, entry->path, left, error);

    for (size_t size; written && left; left -= size) {
        size = MIN(left, sizeof(packer->piece));
        errno = 0;
        written = (read_all(fd, packer->piece, size) ||
                   FAIL(error, "cannot read %s: %s", entry->path,
                        errno ? strerror(errno) : "it shrank while it was read")) &&
                  packer->sink.write(packer->sink.context, packer->piece, size, error);
    }
    close(fd);
    packer->files++;
    return written;
}

static bool write_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct packer *packer = context;

    if (S_ISDIR(entry->info.st_mode))
        return write_header(packer, 'd', entry->info.st_mode, entry->path, 0, error);
    if (!entry->target)
        return write_file(packer, entry, error);
    packer->files++;
    return write_header(packer, 'l', 0, entry->path, strlen(entry->target), error) &&
           packer->sink.write(packer->sink.context, entry->target, strlen(entry->target), error);
}

static void pass_on_skip(void *context, const char *path, const char *why)
{
    const struct walk *caller_walk = &((struct packer *)context)->caller_walk;

    if (caller_walk->skip)
        caller_walk->skip(caller_walk->context, path, why);
}

bool archive_pack(struct walk walk, const char *directory, struct archive_sink sink,
                  uint64_t *files, struct error *error)
{
    struct packer *packer = xcalloc(1, sizeof(*packer));

    packer->caller_walk = walk;
    packer->sink = sink;
    walk.visit = write_entry;
    walk.skip = pass_on_skip;
    walk.context = packer;

    bool packed = walk_run(&walk, directory, error) && write_header(packer, 'e', 0, "", 0, error);

    *files = packer->files;
    free(packer);
    return packed;
}
