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
/* Looks at the nearest folder that exists. */
bool path_on_network(const char *path);

/* "-" is standard input. Fails as soon as the content passes `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* The same for a file that people edit: see text_normalize. */
bool file_read_text(const char *path, size_t limit, struct buffer *out, struct error *error);
/* Replaces the file atomically and durably. Only its owner can read it. */
bool file_write(const char *path, const void *data, size_t size, struct error *error);
/* Makes the folders above `path`; on failure errno says why. */
bool folders_make_above(const char *path, mode_t mode);
bool folder_make_private(const char *path, struct error *error);
bool folder_sync(const char *path);

bool write_all(int fd, const void *data, size_t size);
bool read_all(int fd, void *data, size_t size);
