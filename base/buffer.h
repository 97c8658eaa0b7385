/*
 * A growable array of bytes. A zeroed buffer is empty. Once anything has been added, the bytes are
 * always followed by a NUL, so they can serve as a string.
 */
#pragma once

#include "base/alloc.h"

struct buffer {
    char *data;
    size_t len, cap;
};

/* Appends `size` bytes, and returns their address for the caller to fill. */
__attribute__((returns_nonnull)) void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_truncate(struct buffer *buffer, size_t len);
/* Returns the content as a string, which is "" for a buffer that was never written. */
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);
