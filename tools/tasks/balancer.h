/* How fast each replica serves, and which is to have the next task. No I/O. */
#pragma once

#include "base/alloc.h"

struct replica_load {
    bool is_reachable;
    uint32_t backlog;
    int64_t since_ns; /* its last result, or the first task after it had none */
    /* Over the time in which it had a backlog; older ones fade. */
    double busy_ns, served;
    int64_t least_latency_ns;
    uint64_t answered;
    bool is_warm; /* its first result may have waited for a model to load, and is not counted */
};

void balancer_note_task(struct replica_load *load, int64_t now_ns);
/* `latency_ns` is that of the last of them. */
void balancer_note_results(struct replica_load *load, uint32_t count, int64_t latency_ns,
                           int64_t now_ns);

/* Its time for a task, or 0 if that is not known yet. */
int64_t balancer_service_ns(const struct replica_load *load);

/*
 * Min-min for `waiting` tasks that are alike: each goes where it would be done soonest. But a
 * replica is sent only what keeps it busy for a moment, so that the rest can follow newer figures.
 * Returns the index of the replica for the next task, or -1 if that is to wait.
 */
int balancer_choose(struct replica_load *const *loads, size_t count, uint64_t waiting,
                    int64_t now_ns);
