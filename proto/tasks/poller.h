/*
 * Decides how a loop waits between its passes. While passes move data it does not wait at all.
 * After that it spins, then yields the core, and finally sleeps.
 *
 *     if (poller_pause(poller, pass(), now_ns)) {
 *         poller_watch(...); ...
 *         poller_wait(poller, until_us);
 *     }
 */
#pragma once

#include <poll.h>

#include "proto/tasks/stream.h"

struct watched {
    struct task_stream *stream;
    struct pollfd *own;
};

/* A zeroed poller is ready to use. */
struct poller {
    bool spins;   /* set by the caller if a pass can find work that no descriptor signals */
    bool is_idle; /* the next wait will sleep, and not just poll */
    int crowding; /* above 0 while other threads want this core */
    unsigned crowded_pauses;
    int64_t moved_ns, poll_ns, yielded_ns, lone_yield_ns, avoids_yield_until_ns;
    VEC(struct pollfd) fds;
    VEC(struct watched) watched;
};

/* Spins or yields once if the pass moved nothing. Returns whether to watch and wait now. */
bool poller_pause(struct poller *poller, bool has_moved, int64_t now_ns);
/* Adds a stream to the next wait. `wanted` has POLLIN, POLLOUT or both; a hang-up always counts. */
void poller_watch(struct poller *poller, struct task_stream *stream, int wanted);
/* Adds a descriptor to the next wait, which sets its `revents`. */
void poller_watch_fd(struct poller *poller, struct pollfd *own);
/* Returns false if a signal interrupted the wait. */
bool poller_wait(struct poller *poller, int64_t until_us);
void poller_free(struct poller *poller);
