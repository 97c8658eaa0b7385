#include "proto/net/tunnel.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/os/standard_streams.h"

/*
 * Each frame uses at least LEAST_COST_BYTES of credit, which limits the number of frames in flight.
 */
enum {
    WINDOW_BYTES = 512 * 1024,
    LEAST_COST_BYTES = 8 * 1024,
    HEAD_BYTES = 5,
    TAG_BYTES = crypto_aead_chacha20poly1305_IETF_ABYTES,
    MOST_FRAME_BYTES = HEAD_BYTES + TUNNEL_MOST_DATA_BYTES + TAG_BYTES,
    MOST_FRAMES_PER_STEP = 64
};

#define END_OF_INPUT "\4"

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];
};

static struct nonce nonce_of(uint64_t count)
{
    struct nonce nonce;

    put_big_endian(nonce.bytes, count, sizeof(nonce.bytes));
    return nonce;
}

struct tunnel_keys tunnel_keys_make(void)
{
    struct tunnel_keys keys;

    crypto_kx_keypair(keys.public, keys.secret);
    return keys;
}

uint64_t tunnel_network(blob salt)
{
    struct stat namespace = {0};
    struct buffer text = {0};

    stat("/proc/self/ns/net", &namespace);
    buffer_add(&text, salt.data, salt.len);
    buffer_printf(&text, "%s%ju", kernel_read("/proc/sys/kernel/random", "boot_id").text,
                  (uintmax_t) namespace.st_ino);

    struct hash hash = hash_of("gpool network", blob_of(text.data, text.len));

    buffer_free(&text);
    return get_big_endian(hash.bytes, sizeof(uint64_t));
}

void tunnel_send(struct tunnel *tunnel, enum tunnel_kind kind, uint32_t id, blob body)
{
    uint8_t frame[MOST_FRAME_BYTES] = {(uint8_t)kind};
    size_t size = HEAD_BYTES + MIN(body.len, TUNNEL_MOST_DATA_BYTES);

    put_big_endian(frame + 1, id, sizeof(id));
    if (body.len)
        memcpy(frame + HEAD_BYTES, body.data, size - HEAD_BYTES);
    crypto_aead_chacha20poly1305_ietf_encrypt(frame, NULL, frame, size, NULL, 0, NULL,
                                              nonce_of(tunnel->sent++).bytes, tunnel->send_key);
    connection_send_bulk(tunnel->connection, blob_of(frame, size + TAG_BYTES), (blob){0});
}

void tunnel_send_close(struct tunnel *tunnel, uint32_t id, int status, const char *failure)
{
    struct error body;

    error_set(&body, " %s", failure);

    size_t size = strlen(body.text);

    body.text[0] = (char)status;
    tunnel_send(tunnel, TUNNEL_CLOSE, id, blob_of(body.text, size));
}

static struct stream *stream_of(const struct tunnel *tunnel, uint32_t id)
{
    VEC_EACH (stream, tunnel->streams)
        if ((*stream)->id == id)
            return *stream;
    return NULL;
}

static void take_frame(struct tunnel *tunnel, enum tunnel_kind kind, uint32_t id, blob body)
{
    struct stream *stream = stream_of(tunnel, id);

    if (kind == TUNNEL_DATA && stream) {
        stream->owed += (uint32_t)MAX(body.len, LEAST_COST_BYTES);
        buffer_add(&stream->unwritten, body.data, body.len);
        stream->is_mid_line =
            body.len && body.data[body.len - 1] != '\n' && body.data[body.len - 1] != '\r';
        tunnel->is_over |= stream->owed > WINDOW_BYTES;
    } else if (kind == TUNNEL_CREDIT && stream && body.len == sizeof(uint32_t)) {
        stream->credit += (uint32_t)get_big_endian(body.data, body.len);
    } else if (kind == TUNNEL_END && stream && !stream->out_is_over) {
        stream->out_is_over = true;
        /* A terminal's input ends with Ctrl-D, which takes two presses in the middle of a line. */
        if (stream->kind == STREAM_SHELL && isatty(stream->out_fd))
            buffer_add_text(&stream->unwritten,
                            stream->is_mid_line ? END_OF_INPUT END_OF_INPUT : END_OF_INPUT);
    } else if (kind == TUNNEL_OPEN || kind == TUNNEL_OPEN_ERRORS || kind == TUNNEL_RESIZE ||
               kind == TUNNEL_CLOSE) {
        if (kind == TUNNEL_CLOSE && stream)
            stream->is_closed = stream->in_is_over = true;
        tunnel->on_control(tunnel->context, kind, id, stream, body);
    }
}

static void take_bulk(void *context, blob sealed)
{
    struct tunnel *tunnel = context;
    uint8_t frame[MOST_FRAME_BYTES];

    if (tunnel->is_over)
        return;
    if (sealed.len < HEAD_BYTES + TAG_BYTES || sealed.len > sizeof(frame) ||
        crypto_aead_chacha20poly1305_ietf_decrypt(frame, NULL, NULL, sealed.data, sealed.len, NULL,
                                                  0, nonce_of(tunnel->received++).bytes,
                                                  tunnel->receive_key) != 0) {
        tunnel->is_over = tunnel->was_tampered_with = true;
        return;
    }
    take_frame(tunnel, frame[0], (uint32_t)get_big_endian(frame + 1, sizeof(uint32_t)),
               blob_of(frame + HEAD_BYTES, sealed.len - HEAD_BYTES - TAG_BYTES));
}

bool tunnel_start(struct tunnel *tunnel, const struct tunnel_keys *own, blob peer_key,
                  bool is_owner)
{
    tunnel->connection->take_bulk = take_bulk;
    tunnel->connection->bulk_context = tunnel;
    return peer_key.len == KEY_BYTES &&
           (is_owner ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
               tunnel->receive_key, tunnel->send_key, own->public, own->secret, peer_key.data) == 0;
}

static void stream_free(struct stream *stream)
{
    if (stream->kind != STREAM_CONSOLE && stream->out_fd != stream->in_fd)
        close_once(&stream->out_fd);
    if (stream->kind != STREAM_CONSOLE)
        close(stream->in_fd);
    buffer_free(&stream->unwritten);
    free(stream);
}

void tunnel_free(struct tunnel *tunnel)
{
    VEC_EACH (stream, tunnel->streams)
        stream_free(*stream);
    VEC_FREE(tunnel->streams);
    tunnel->connection->take_bulk = NULL;
    connection_close(tunnel->connection);
}

struct stream *tunnel_add(struct tunnel *tunnel, uint32_t id, int kind, int in_fd, int out_fd)
{
    if (tunnel->streams.len == TUNNEL_MOST_STREAMS)
        return NULL;

    struct stream *stream = xcalloc(1, sizeof(*stream));

    *stream = (struct stream){id, in_fd, out_fd, kind, .credit = WINDOW_BYTES};
    VEC_PUSH(tunnel->streams, stream);
    return stream;
}

bool stream_may_send(const struct stream *stream)
{
    return !stream->in_is_over && stream->credit >= TUNNEL_MOST_DATA_BYTES;
}

void tunnel_send_data(struct tunnel *tunnel, struct stream *stream, blob data)
{
    if (data.len)
        stream->credit -= (uint32_t)MAX(data.len, LEAST_COST_BYTES);
    else
        stream->in_is_over = true;
    tunnel_send(tunnel, data.len ? TUNNEL_DATA : TUNNEL_END, stream->id, data);
}

static bool reads_standard_input(const struct stream *stream)
{
    return stream->kind == STREAM_CONSOLE && stream->in_fd == STDIN_FILENO;
}

static int descriptor_to_read(const struct stream *stream, int64_t *until_us)
{
    if (!stream_may_send(stream))
        return -1;
    if (stream->ends_when_dry)
        *until_us = 0;
    return reads_standard_input(stream) ? standard_input_to_poll(until_us) : stream->in_fd;
}

static void stream_read(struct tunnel *tunnel, struct stream *stream)
{
    uint8_t data[TUNNEL_MOST_DATA_BYTES];
    ssize_t got = reads_standard_input(stream) ? standard_input_read(data, sizeof(data))
                                               : read(stream->in_fd, data, sizeof(data));

    if (got >= 0 || (errno != EAGAIN && errno != EINTR) || stream->ends_when_dry)
        tunnel_send_data(tunnel, stream, blob_of(data, (size_t)MAX(got, 0)));
}

static void stream_write(struct tunnel *tunnel, struct stream *stream)
{
    size_t left = stream->unwritten.len - stream->written;
    /* A console's descriptor blocks, but a pipe that is ready always takes PIPE_BUF bytes. */
    ssize_t put = write(stream->out_fd, stream->unwritten.data + stream->written,
                        stream->kind == STREAM_CONSOLE ? MIN(left, PIPE_BUF) : left);

    if (put >= 0 || errno == EAGAIN || errno == EINTR) {
        stream->written += (size_t)MAX(put, 0);
        return;
    }
    stream->written = stream->unwritten.len;
    stream->has_dropped_data = true;
    tunnel->write_errno = errno;
    if (stream->kind != STREAM_SHELL && stream->kind != STREAM_TASKS && !stream->is_closed) {
        stream->is_closed = true;
        tunnel_send_close(tunnel, stream->id, 0, "");
    }
}

/* Sends credit and passes on an end of data. Returns whether the stream can be freed. */
static bool stream_after_writes(struct tunnel *tunnel, struct stream *stream)
{
    uint8_t credit[sizeof(uint32_t)];

    if (stream->written < stream->unwritten.len)
        return false;
    buffer_truncate(&stream->unwritten, stream->written = 0);
    if (stream->owed >= WINDOW_BYTES / 4) {
        put_big_endian(credit, stream->owed, sizeof(credit));
        tunnel_send(tunnel, TUNNEL_CREDIT, stream->id, blob_of(credit, sizeof(credit)));
        stream->owed = 0;
    }
    if (stream->kind != STREAM_CONSOLE && stream->out_is_over && !stream->has_dropped_data) {
        if (stream->out_fd == stream->in_fd)
            shutdown(stream->out_fd, SHUT_WR);
        else
            close_once(&stream->out_fd);
    }
    return stream->is_closed ||
           (stream->kind == STREAM_SOCKET && stream->in_is_over && stream->out_is_over);
}

static bool has_ended(const struct connection *connection)
{
    return connection->state != CONNECTION_UP || connection->has_received_goodbye;
}

static void receive_frames(struct tunnel *tunnel)
{
    const Batch *batch = &(Batch)BATCH__INIT;

    for (int count = 0; batch && count < MOST_FRAMES_PER_STEP; count++) {
        struct arena arena = {0};

        batch = connection_receive(tunnel->connection, &arena);
        arena_free(&arena);
    }
    tunnel->is_over |= has_ended(tunnel->connection);
}

void tunnel_step(struct tunnel *tunnel, zmq_pollitem_t own[TUNNEL_OWN_ITEMS], int64_t until_us)
{
    zmq_pollitem_t items[TUNNEL_OWN_ITEMS + 2 * TUNNEL_MOST_STREAMS + CONNECTION_POLL_ITEMS] =
        {own[0], own[1]},
                                                                      *at =
                                                                          items + TUNNEL_OWN_ITEMS;

    bool was_up = !tunnel->is_over;

    connection_flush(tunnel->connection);
    VEC_EACH (each, tunnel->streams) {
        const struct stream *stream = *each;

        *at++ = (zmq_pollitem_t){.fd = descriptor_to_read(stream, &until_us), .events = ZMQ_POLLIN};
        *at++ = (zmq_pollitem_t){.fd = stream->unwritten.len ? stream->out_fd : -1,
                                 .events = ZMQ_POLLOUT};
    }
    at += connection_poll_items(tunnel->connection, at);
    zmq_poll(items, (int)(at - items),
             was_up && has_ended(tunnel->connection)
                 ? 0
                 : clock_timeout_ms(MIN(until_us, connection_deadline_us(tunnel->connection))));
    memcpy(own, items, TUNNEL_OWN_ITEMS * sizeof(*own));
    at = items + TUNNEL_OWN_ITEMS;
    VEC_EACH (stream, tunnel->streams) {
        if (at++->revents || (stream_may_send(*stream) && (*stream)->ends_when_dry))
            stream_read(tunnel, *stream);
        if (at++->revents)
            stream_write(tunnel, *stream);
    }
    receive_frames(tunnel);
    for (size_t i = tunnel->streams.len; i-- > 0;) {
        if (stream_after_writes(tunnel, tunnel->streams.items[i])) {
            stream_free(tunnel->streams.items[i]);
            VEC_DROP(tunnel->streams, i);
        }
    }
}
