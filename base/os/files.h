/* Whole files, folders and descriptors. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct path {
    char text[PATH_MAX];
};

/* A path that would be too long comes back empty, which every system call then refuses. */
PRINTF_LIKE(1) struct path path_format(const char *format, ...);
struct path path_absolute(const char *path);
const char *path_base(const char *path);
bool path_exists(const char *path);
/* Whether every account can enter this folder, which is absolute. */
bool folder_is_public(const char *path);
/* Looks at the nearest folder that exists. */
bool path_on_network(const char *path);

/* "-" is standard input. Fails as soon as the content passes `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* The same for a file that people edit: drops a byte order mark, and ends lines in LF. */
bool file_read_text(const char *path, size_t limit, struct buffer *out, struct error *error);
/* For the small files of /proc and /sys. Empty if it cannot be read. */
struct kernel_text {
    char text[4096];
};
struct kernel_text kernel_read(const char *folder, const char *name);
/* The same from a file that is kept open; empty for -1. */
struct kernel_text kernel_read_again(int fd);
/* On failure errno says why. */
bool kernel_write(const char *folder, const char *name, const char *text);
/* The number after `label` at the start of a line, or -1. */
int64_t kernel_field(const char *text, const char *label);

/* Replaces the file atomically and durably. Only its owner can read it. */
bool file_write(const char *path, const void *data, size_t size, struct error *error);
/* The same in steps: write to `fd`, and then finish, which also closes it. */
struct file_draft {
    int fd;
    struct path path;
};
bool file_draft_start(struct file_draft *draft, const char *path, struct error *error);
/* Without `whole` it only removes the draft. */
bool file_draft_finish(struct file_draft *draft, const char *path, bool whole, struct error *error);
/* Makes the folders above `path`; on failure errno says why. */
bool folders_make_above(const char *path, mode_t mode);
bool folder_make_private(const char *path, struct error *error);
bool folder_sync(const char *path);
/* Calls `visit` with the name of each entry that does not start with a dot. */
bool folder_each(const char *path, void (*visit)(void *context, const char *name), void *context);

struct disk_space {
    uint64_t free_bytes, total_bytes;
};
/* As large as can be where the filesystem does not say. */
struct disk_space disk_space_at(const char *path);

/* A descriptor from which these bytes can be read, for a child's standard input; or -1. */
int memory_file(const void *data, size_t size, struct error *error);
bool write_all(int fd, const void *data, size_t size);
bool read_all(int fd, void *data, size_t size);
/* Closes it unless it is negative, and makes it so. */
void close_once(int *fd);
