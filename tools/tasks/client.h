/*
 * The client of a service, which `gpool map` and libgpool share. Its caller adds tasks to a window
 * (window.h). The client sends each to the replica that would finish it soonest (balancer.h), over
 * a route to that replica (replica_set.h), and the window gives the results back in order.
 *
 * This folder may use base, proto, store, and tools/{print,client,files,jobspec,daemons,submit}.
 */
#pragma once

#include "tools/tasks/histogram.h"
#include "tools/tasks/replica_set.h"

enum {
    DEFAULT_IN_FLIGHT = 4096,
    MOST_IN_FLIGHT = 1000 * 1000
};

struct task_client {
    struct window window; /* the caller adds tasks here, and takes their results */
    struct replica_set set;
    struct poller poller;
    int64_t now_ns;      /* the time at the start of the last step */
    bool has_progressed; /* whether the last step sent or received anything */
    int64_t first_sent_ns;
    uint64_t served[TASK_LINK_COUNT]; /* the number of results, for each link */
    struct histogram histogram;       /* of the tasks' latencies */
    uint64_t counting_job_id;         /* a replica that has sent FRAME_COUNTED_LINE, or 0 */
};

/* A NULL name means "auto". */
bool task_client_parse_link(const char *name, enum task_link *link, struct error *error);
/*
 * Returns NULL on failure. A NULL `interface` means the one in GPOOL_XDP, and an `in_flight` of 0
 * means DEFAULT_IN_FLIGHT.
 */
struct task_client *task_client_open(const char *service, enum task_link wanted,
                                     const char *interface, uint32_t in_flight,
                                     struct error *error);
void task_client_close(struct task_client *client);
/* Sends and receives what it can without waiting. Returns false if the tasks cannot be served. */
bool task_client_step(struct task_client *client, struct error *error);
/* Call it between steps. It may spin briefly, and returns whether to call task_client_wait. */
bool task_client_pause(struct task_client *client);
/*
 * Waits until there is work for a step, `own` is ready, or `until_us` has come. `own` is a
 * descriptor of the caller's, and may be NULL. Returns false if a signal handler has run.
 */
bool task_client_wait(struct task_client *client, struct pollfd *own, int64_t until_us);
/* Names the link that brought the most results, or the requested one if there were none. */
const char *task_client_link(const struct task_client *client);
