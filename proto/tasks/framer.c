#include "proto/tasks/framer.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    HEAD_BYTES = 4,
    KIND_SHIFT = 28,
    READ_BYTES = 64 * 1024,
    MOST_KEPT_BYTES = 1024 * 1024
};

/* Drops the used bytes, but only once they outnumber the rest, which bounds the cost of copying. */
static void drop_used(struct buffer *buffer, size_t *at)
{
    size_t rest = buffer->len - *at;

    if (!*at || rest > *at)
        return;
    memmove(buffer->data, buffer->data + *at, rest);
    buffer->len = rest;
    *at = 0;
    if (!rest && buffer->cap > MOST_KEPT_BYTES)
        buffer_free(buffer);
}

void framer_put(struct framer *framer, enum frame_kind kind, const void *body, size_t size)
{
    uint32_t head = htonl((uint32_t)kind << KIND_SHIFT | (uint32_t)size);
    char *room = buffer_extend(&framer->out, HEAD_BYTES + size);

    memcpy(room, &head, HEAD_BYTES);
    if (size)
        memcpy(room + HEAD_BYTES, body, size);
}

bool framer_flush(struct framer *framer)
{
    if (!framer_has_backlog(framer))
        return false;

    size_t put = task_stream_write(framer->stream, framer->out.data + framer->out_at,
                                   framer->out.len - framer->out_at);

    framer->out_at += put;
    drop_used(&framer->out, &framer->out_at);
    return put > 0;
}

bool framer_peek(const struct framer *framer, struct frame *frame)
{
    size_t unread = framer->in.len - framer->in_at;
    uint32_t head;

    *frame = (struct frame){0};
    if (unread < HEAD_BYTES)
        return false;
    memcpy(&head, framer->in.data + framer->in_at, HEAD_BYTES);
    head = ntohl(head);
    *frame = (struct frame){head >> KIND_SHIFT, framer->in.data + framer->in_at + HEAD_BYTES,
                            head & ((1U << KIND_SHIFT) - 1)};
    return unread - HEAD_BYTES >= frame->size;
}

void framer_skip(struct framer *framer, const struct frame *frame)
{
    framer->in_at += HEAD_BYTES + frame->size;
}

bool framer_fill(struct framer *framer)
{
    struct frame frame;

    if (framer_peek(framer, &frame))
        return false;
    if (frame.size > TASK_MOST_BYTES) {
        framer->stream->state = TASK_STREAM_BROKEN;
        return false;
    }
    drop_used(&framer->in, &framer->in_at);

    size_t got =
        task_stream_read(framer->stream, buffer_extend(&framer->in, READ_BYTES), READ_BYTES);

    framer->in.len -= READ_BYTES - got;
    return got > 0;
}

void framer_free(struct framer *framer)
{
    task_stream_close(framer->stream);
    buffer_free(&framer->in);
    buffer_free(&framer->out);
    *framer = (struct framer){0};
}
