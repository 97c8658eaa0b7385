/*
 * What a loop does between its passes: nothing while they move something, then spin, then yield
 * the core, then sleep.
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

/* A zeroed one is ready. */
struct poller {
    bool spins;   /* its user's choice: whether a pass can find news that no descriptor has told */
    bool is_idle; /* so the wait will sleep; otherwise it only looks */
    int crowding; /* not 0 while others want this core */
    unsigned crowded_pauses;
    int64_t moved_ns, look_ns, yielded_ns, lone_yield_ns, shuns_yield_until_ns;
    VEC(struct pollfd) fds;
    VEC(struct watched) watched;
};

/* Returns whether to watch and wait now. */
bool poller_pause(struct poller *poller, bool has_moved, int64_t now_ns);
/* `wishes` are POLLIN and POLLOUT. Its peer's leaving is always watched for. */
void poller_watch(struct poller *poller, struct task_stream *stream, int wishes);
/* The wait sets its `revents`. */
void poller_watch_fd(struct poller *poller, struct pollfd *own);
/* Returns false if a signal's handler has run. */
bool poller_wait(struct poller *poller, int64_t until_us);
void poller_free(struct poller *poller);
