/* The client's side: moves tasks from its window to the replicas, and their results back. */
#pragma once

#include "tools/tasks/histogram.h"
#include "tools/tasks/replica_set.h"

enum {
    DEFAULT_IN_FLIGHT = 4096,
    MOST_IN_FLIGHT = 1000 * 1000
};

struct task_client {
    struct window window; /* its user gives tasks there, and has them handed back */
    struct replica_set set;
    struct poller poller;
    int64_t now_ns; /* as of the last pass */
    bool has_progressed;
    int64_t first_sent_ns;
    uint64_t served[TASK_LINK_COUNT];
    struct histogram histogram;
    uint64_t miscounting_job_id; /* the job of a replica that printed a line too many, or 0 */
};

/* NULL stands for auto. */
bool task_client_parse_link(const char *name, enum task_link *link, struct error *error);
/* NULL on failure. `interface` defaults to GPOOL_XDP, and `in_flight` to USUAL_IN_FLIGHT. */
struct task_client *task_client_open(const char *service, enum task_link wanted,
                                     const char *interface, uint32_t in_flight,
                                     struct error *error);
void task_client_close(struct task_client *client);
/* Never waits. False if the tasks cannot be served. */
bool task_client_step(struct task_client *client, struct error *error);
/* Between passes: spins a little, and returns whether task_client_wait is due. */
bool task_client_pause(struct task_client *client);
/* `own` may be NULL. Returns false if a signal's handler has run. */
bool task_client_wait(struct task_client *client, struct pollfd *own, int64_t until_us);
/*
 * Call it after the last result. A replica that 0.1.0 started pairs results by counting, so this
 * listens a moment for a surplus line from such a one, and returns false if there is one.
 */
bool task_client_check_line_counts(struct task_client *client, struct error *error);
/* The one that has served the most, or else the one that was asked for. */
const char *task_client_link(const struct task_client *client);
