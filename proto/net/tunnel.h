/*
 * A tunnel carries byte streams between a job's owner and the job's node. The broker relays it, but
 * can neither read nor alter it.
 *
 * Each end signs a fresh X25519 key in a Handshake. Every bulk frame is then encrypted with
 * ChaCha20-Poly1305, with one key for each direction and a counter from 0 as the nonce. It holds
 *
 *     kind(1) | stream(4) | body
 *
 * A frame that is altered, repeated, dropped or out of order ends the tunnel.
 */
#pragma once

#include "base/buffer.h"
#include "proto/net/connection.h"

#define PURPOSE_HANDSHAKE "gpool tunnel"
/* The message with which the node closes a stream that was opened after the job's end. */
#define TUNNEL_JOB_HAS_ENDED "the job has ended"
#define TUNNEL_WAS_TAMPERED_WITH                                                                   \
    "a frame came that was not from the job's node, so the tunnel was ended; tell an operator"
enum {
    TUNNEL_MOST_STREAMS = 48,
    TUNNEL_MOST_COMMAND_BYTES = 4096,
    TUNNEL_MOST_DATA_BYTES = 32 * 1024,
    TUNNEL_OWN_ITEMS = 2
};

enum tunnel_kind {
    TUNNEL_OPEN = 1, /* from the owner: a StreamRequest; from the node: a TaskRoute */
    TUNNEL_DATA,
    TUNNEL_CREDIT,      /* 4 bytes: how many more bytes the other end may send */
    TUNNEL_RESIZE,      /* from the owner: rows and columns, in 2 bytes each */
    TUNNEL_END,         /* the sender has no more data */
    TUNNEL_CLOSE,       /* a byte for the exit status, and a text if it failed */
    TUNNEL_OPEN_ERRORS, /* from the owner, before a shell's OPEN: a stream for its stderr */
};

struct tunnel_keys {
    uint8_t public[KEY_BYTES], secret[KEY_BYTES];
};

struct stream {
    uint32_t id;
    int in_fd, out_fd;
    enum {
        STREAM_SOCKET,
        STREAM_TASKS,  /* a socket that is read to its end even if it can no longer be written */
        STREAM_SHELL,  /* a terminal, a socket or pipes; open until closed with a status */
        STREAM_CONSOLE /* the owner's end of a shell; its descriptors are borrowed, and block */
    } kind;
    struct buffer unwritten;
    size_t written;
    uint32_t credit, owed; /* bytes that this end may send, and that it has yet to credit */
    bool in_is_over, out_is_over, is_closed;
    bool has_dropped_data; /* a write failed, so what follows is not a clean end */
    bool is_mid_line;      /* the last byte received did not end a line */
    bool ends_when_dry;    /* end once nothing is left to read, even if `in_fd` stays open */
};

struct tunnel {
    struct connection *connection;
    uint8_t receive_key[KEY_BYTES], send_key[KEY_BYTES];
    uint64_t received, sent;
    VEC(struct stream *) streams;
    /* Receives OPEN, OPEN_ERRORS, RESIZE and CLOSE. `stream` is NULL if none has that id. */
    void (*on_control)(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                       blob body);
    void *context;
    int write_errno; /* the errno of the last write that failed, or 0 */
    bool is_over, was_tampered_with;
    bool is_to_own_network; /* the other end shares this process's loopback interface */
};

struct tunnel_keys tunnel_keys_make(void);
/* Returns a salted hash that is equal for two processes only if they share a loopback interface. */
uint64_t tunnel_network(blob salt);
/*
 * Derives the keys for both directions. Set `connection`, `on_control` and `context` first. Returns
 * false if the peer's key is invalid.
 */
bool tunnel_start(struct tunnel *tunnel, const struct tunnel_keys *own, blob peer_key,
                  bool is_owner);
/* Also closes the connection, which cannot be used for anything else. */
void tunnel_free(struct tunnel *tunnel);

/*
 * Adds a stream that sends what `in_fd` gives and writes to `out_fd`. NULL if there are too many.
 */
struct stream *tunnel_add(struct tunnel *tunnel, uint32_t id, int kind, int in_fd, int out_fd);
void tunnel_send(struct tunnel *tunnel, enum tunnel_kind kind, uint32_t id, blob body);
/* Returns whether the other end has room for another TUNNEL_MOST_DATA_BYTES. */
bool stream_may_send(const struct stream *stream);
/* Sends data on a stream that has no `in_fd`. Empty data ends the stream in this direction. */
void tunnel_send_data(struct tunnel *tunnel, struct stream *stream, blob data);
void tunnel_send_close(struct tunnel *tunnel, uint32_t id, int status, const char *failure);
/*
 * Waits until data can move, one of the caller's `own` items is ready, or the steady time
 * `until_us` comes. Then it moves what it can.
 */
void tunnel_step(struct tunnel *tunnel, zmq_pollitem_t own[TUNNEL_OWN_ITEMS], int64_t until_us);
