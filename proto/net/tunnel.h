/*
 * Streams between a job's owner and its node, through a broker that can neither read nor write
 * them.
 *
 * Each end signs a fresh X25519 key in a Handshake. Every bulk frame is then sealed with
 * ChaCha20-Poly1305, under a key for its direction and a count from 0, and holds
 *
 *     kind(1) | stream(4) | body
 *
 * A frame that is altered, repeated, dropped or out of order ends the tunnel.
 */
#pragma once

#include "base/buffer.h"
#include "proto/net/connection.h"

#define PURPOSE_HANDSHAKE "gpool tunnel"
/* The failure with which the node closes a stream that came too late. */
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
    TUNNEL_OPEN = 1, /* from the owner: a StreamRequest; from the node: a Passage */
    TUNNEL_DATA,
    TUNNEL_CREDIT,      /* 4 bytes: how much more may be sent */
    TUNNEL_RESIZE,      /* from the owner: rows and columns, in 2 bytes each */
    TUNNEL_END,         /* of the sender's data */
    TUNNEL_CLOSE,       /* a byte for the exit status, and a text if it failed */
    TUNNEL_OPEN_ERRORS, /* from the owner, before a shell's OPEN: a stream for its standard error */
};

struct tunnel_keys {
    uint8_t public[KEY_BYTES], secret[KEY_BYTES];
};

struct stream {
    uint32_t id;
    int in_fd, out_fd;
    enum {
        STREAM_SOCKET,
        STREAM_TASKS, /* a socket that is read to its end even if it can no longer be written */
        STREAM_SHELL, /* a terminal, a socket or pipes; it lasts until it is closed with a status */
        STREAM_CONSOLE /* the owner's end of that: its descriptors are borrowed, and block */
    } kind;
    struct buffer unwritten;
    size_t written;
    uint32_t credit, owed;
    bool in_is_over, out_is_over, is_closed;
    bool has_dropped_data; /* a write failed, so what follows is not a clean end */
    bool is_in_line;       /* the last byte that came was no line's end */
    bool ends_when_dry;    /* its writer is gone, though others may keep it open */
};

struct tunnel {
    struct connection *link;
    uint8_t receive_key[KEY_BYTES], send_key[KEY_BYTES];
    uint64_t received, sent;
    VEC(struct stream *) streams;
    /* For both OPENs, RESIZE and CLOSE. The stream is NULL if there is none of that id. */
    void (*on_control)(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                       blob body);
    void *context;
    int write_errno; /* of the last write that failed, or 0 */
    bool is_over, was_tampered_with;
    bool is_to_own_network;
};

struct tunnel_keys tunnel_keys_make(void);
/* The same for two processes that share a loopback, under a salt, and otherwise different. */
uint64_t tunnel_network(blob salt);
/* Set `link`, `on_control` and `context` first. False for a peer's key that is of no use. */
bool tunnel_start(struct tunnel *tunnel, const struct tunnel_keys *own, blob peer_key,
                  bool is_owner);
/* Also ends the link's connection, which can serve nothing else. */
void tunnel_free(struct tunnel *tunnel);

/* NULL if there are too many. */
struct stream *tunnel_add(struct tunnel *tunnel, uint32_t id, int kind, int in_fd, int out_fd);
void tunnel_send(struct tunnel *tunnel, enum tunnel_kind kind, uint32_t id, blob body);
/* Whether the other end has room for TUNNEL_MOST_DATA_BYTES more. */
bool stream_may_send(const struct stream *stream);
/* For a stream without an `in_fd`. Empty data ends the stream in this direction. */
void tunnel_send_data(struct tunnel *tunnel, struct stream *stream, blob data);
void tunnel_send_close(struct tunnel *tunnel, uint32_t id, int status, const char *failure);
/* Waits until something can move, or one of the caller's own items is ready, or a steady time. */
void tunnel_step(struct tunnel *tunnel, zmq_pollitem_t own[TUNNEL_OWN_ITEMS], int64_t until_us);
