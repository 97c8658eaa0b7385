/*
 * Bounds what ZeroMQ holds for the peers. It limits a frame's size, but neither the parts of a
 * message, nor a handshake, nor the sum over connections, and the broker sees none of that until a
 * message is whole. So each connection's bytes are counted by the kernel and by the broker, and one
 * whose difference is too large is cut.
 */
#pragma once

#include "base/error.h"

struct peer_buffers {
    enum {
        CONNECTION_CLOSED,
        CONNECTION_STRANGER, /* no message has come yet */
        CONNECTION_MEMBER,
        CONNECTION_WORKER /* what is sent to it is bounded by its jobs */
    } kind;
    uint64_t number; /* in the order of arrival */
    uint64_t read_bytes, sent_bytes;
};

struct buffer_limits {
    void *monitor;
    /* Readable after each little while of processor time: a flood wakes the broker, idling not. */
    int alarm_fd;
    VEC(struct peer_buffers) by_fd;
    uint64_t arrivals;
    size_t strangers, most_strangers;
    int64_t heap_bytes; /* when the connections were last looked at */
    int64_t logged_until_us;
};

/* Call buffer_limits_prepare before any thread is started. */
void buffer_limits_prepare(struct buffer_limits *buffer_limits);
bool buffer_limits_watch(struct buffer_limits *buffer_limits, void *context, void *socket);
void buffer_limits_close(struct buffer_limits *buffer_limits, void *socket);
/* Learns which connections have come and gone. */
void buffer_limits_update(struct buffer_limits *buffer_limits);
/* Call when `alarm_fd` is readable. */
void buffer_limits_enforce(struct buffer_limits *buffer_limits);

void buffer_limits_note_read(struct buffer_limits *buffer_limits, int fd, size_t bytes);
void buffer_limits_note_sent(struct buffer_limits *buffer_limits, int fd, size_t bytes);
void buffer_limits_note_worker(struct buffer_limits *buffer_limits, int fd);
