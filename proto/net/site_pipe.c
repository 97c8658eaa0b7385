#include "proto/net/site_pipe.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/os/files.h"
#include "proto/net/envelope.h"

enum {
    LENGTH_BYTES = 4
};

bool site_pipe_write(int fd, const Message *message)
{
    struct buffer frame = {0};
    size_t sent = 0;

    put_big_endian(buffer_extend(&frame, LENGTH_BYTES), message__get_packed_size(message),
                   LENGTH_BYTES);
    codec_append(&frame, message);
    while (sent < frame.len) {
        ssize_t count = send(fd, frame.data + sent, frame.len - sent, MSG_NOSIGNAL);

        if (count < 0 && errno != EINTR)
            break;
        sent += (size_t)MAX(count, 0);
    }

    bool is_whole = sent == frame.len;

    buffer_free(&frame);
    return is_whole;
}

Message *site_pipe_read(int fd, struct arena *arena)
{
    uint8_t length[LENGTH_BYTES];

    if (!read_all(fd, length, sizeof(length)))
        return NULL;

    size_t size = get_big_endian(length, sizeof(length));
    void *packed = size <= FRAME_MOST_BYTES ? arena_alloc(arena, size) : NULL;

    return packed && read_all(fd, packed, size)
               ? codec_unpack(arena, &message__descriptor, blob_of(packed, size))
               : NULL;
}
