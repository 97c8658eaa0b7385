/*
 * Paths, whole files, folders and descriptors.
 *
 * This is the main header of base/os, which wraps the operating system: files, sockets, processes,
 * signals and /proc. The broker's core does no I/O, so it must not use anything here. This folder
 * may use base and base/parse.
 */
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
/* Returns the part of `path` after its last slash. */
const char *path_base(const char *path);
bool path_exists(const char *path);
/* Returns whether every account can enter this folder. The path must be absolute. */
bool folder_is_public(const char *path);
/* Returns whether the path, or its nearest ancestor that exists, is on a network filesystem. */
bool path_on_network(const char *path);

/* Reads a whole file, or standard input for "-". Fails as soon as it passes `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/*
 * Like file_read, for a file that people edit. Drops a byte order mark, converts line ends to LF,
 * and refuses binary or UTF-16 content.
 */
bool file_read_text(const char *path, size_t limit, struct buffer *out, struct error *error);
/* The content of a small file in /proc or /sys. It is empty if the file cannot be read. */
struct kernel_text {
    char text[4096];
};
struct kernel_text kernel_read(const char *folder, const char *name);
/* Like kernel_read, from the start of a file that is kept open. An `fd` of -1 gives no text. */
struct kernel_text kernel_read_again(int fd);
/* Writes to a file in /proc or /sys. Sets errno on failure. */
bool kernel_write(const char *folder, const char *name, const char *text);
/* Returns the number that follows `label` at the start of a line, or -1. */
int64_t kernel_field(const char *text, const char *label);

/* Replaces the file atomically and durably. Only its owner can read it. */
bool file_write(const char *path, const void *data, size_t size, struct error *error);
/* file_write in steps: start a draft, write to its `fd`, and finish it, which closes the `fd`. */
struct file_draft {
    int fd;
    struct path path;
};
bool file_draft_start(struct file_draft *draft, const char *path, struct error *error);
/* Renames the draft to `path` if `whole` is true, and otherwise removes it. */
bool file_draft_finish(struct file_draft *draft, const char *path, bool whole, struct error *error);
/* Creates the missing folders above `path`. Sets errno on failure. */
bool folders_make_above(const char *path, mode_t mode);
bool folder_make_private(const char *path, struct error *error);
bool folder_sync(const char *path);
/* Calls `visit` with the name of each entry that does not start with a dot. */
bool folder_each(const char *path, void (*visit)(void *context, const char *name), void *context);

struct disk_space {
    uint64_t free_bytes, total_bytes;
};
/* Both numbers are UINT64_MAX if the filesystem does not report its size. */
struct disk_space disk_space_at(const char *path);

/* Returns a descriptor from which these bytes can be read, as a child's standard input; or -1. */
int memory_file(const void *data, size_t size, struct error *error);
bool write_all(int fd, const void *data, size_t size);
bool read_all(int fd, void *data, size_t size);
/* Closes `*fd` unless it is negative, and sets it to -1. */
void close_once(int *fd);
