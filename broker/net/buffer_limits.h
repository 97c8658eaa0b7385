/*
 * Limits the memory that ZeroMQ holds for the peers. ZeroMQ limits the size of a frame, but not the
 * number of parts in a message, the size of a handshake, or the total over all connections, and the
 * broker sees nothing of a message until it is whole. So the broker compares the kernel's byte
 * counts for each connection with its own, and closes one where the difference is too large.
 */
#pragma once

#include "base/error.h"

struct peer_buffers {
    enum {
        CONNECTION_CLOSED,
        CONNECTION_UNIDENTIFIED, /* no message has arrived on it yet */
        CONNECTION_MEMBER,
        CONNECTION_WORKER /* it has no limit on unsent bytes, since its jobs limit those */
    } kind;
    uint64_t number; /* counts the connections in the order of their arrival */
    uint64_t read_bytes, sent_bytes;
};

struct buffer_limits {
    void *monitor;
    /* A timer on the process's CPU time, so that it fires during a flood but not when idle. */
    int alarm_fd;
    VEC(struct peer_buffers) by_fd;
    uint64_t arrivals;
    size_t unidentified, most_unidentified;
    int64_t heap_bytes; /* the size of the heap when the connections were last checked */
    int64_t logged_until_us;
};

/* Call this before any thread is started, since it blocks a signal. */
void buffer_limits_prepare(struct buffer_limits *buffer_limits);
/* Starts to monitor a ZeroMQ socket. */
bool buffer_limits_watch(struct buffer_limits *buffer_limits, void *context, void *socket);
void buffer_limits_close(struct buffer_limits *buffer_limits, void *socket);
/* Reads the monitor's events about connections that have opened or closed. */
void buffer_limits_update(struct buffer_limits *buffer_limits);
/* Closes the connections that are over a limit. Call it when `alarm_fd` is readable. */
void buffer_limits_enforce(struct buffer_limits *buffer_limits);

void buffer_limits_note_read(struct buffer_limits *buffer_limits, int fd, size_t bytes);
void buffer_limits_note_sent(struct buffer_limits *buffer_limits, int fd, size_t bytes);
void buffer_limits_note_worker(struct buffer_limits *buffer_limits, int fd);
