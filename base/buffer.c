#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->len + size >= buffer->cap) {
        buffer->cap = MAX(2 * buffer->cap, buffer->len + size + 64);
        buffer->data = xrealloc(buffer->data, buffer->cap, 1);
    }
    buffer->len += size;
    buffer->data[buffer->len] = '\0';
    return buffer->data + buffer->len - size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    void *room = buffer_extend(buffer, size);

    if (size)
        memcpy(room, data, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    va_start(args, format);
    vsnprintf(buffer_extend(buffer, size), size + 1, format, args);
    va_end(args);
}

void buffer_truncate(struct buffer *buffer, size_t len)
{
    if (len < buffer->len) {
        buffer->len = len;
        buffer->data[len] = '\0';
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
