/*
 * The standard input of a job of `gpool run`.
 *
 * The job reads from a pipe that the supervisor fills from a socket, and gpool-tunnel joins that
 * socket to the sender. The supervisor first writes to each new socket how many bytes it has taken
 * so far, so the sender continues at exactly that byte after a broken connection. The sender ends
 * the input by shutting down its direction of the socket. A socket that is closed altogether ends
 * nothing, so the job never sees an end of file that the sender did not send.
 */
#pragma once

#include <poll.h>

#include "base/buffer.h"
#include "base/error.h"

struct input {
    int pipe[2]; /* -1 if the job takes no input; the write end is closed at the end of file */
    int socket;  /* -1 while no sender is connected */
    uint64_t taken_bytes;
    struct buffer pending; /* taken from the socket, and not yet all in the pipe */
    size_t written;
    int64_t contact_us;    /* the last contact with the broker that was counted */
    int missed_heartbeats; /* heartbeats since a sender was last connected */
};

#define INPUT_NONE                                                                                 \
    {                                                                                              \
        {-1, -1}, -1                                                                               \
    }

/* Call this as the job's account, so that the job can open /dev/stdin. */
bool input_open(struct input *input, struct error *error);
/* Takes the socket of a new sender, and drops the previous one. */
void input_attach(struct input *input, int socket);
/* What to wait for before the next input_pump. */
struct pollfd input_poll_item(const struct input *input);
/* Moves one chunk from the socket towards the pipe, without blocking. */
void input_pump(struct input *input);
/*
 * Whether the job is blocked reading input whose sender has been gone for long. Call it once a
 * second, with the time of the node's last contact with the broker.
 */
bool input_is_abandoned(struct input *input, int64_t contact_us);
void input_close(struct input *input);
