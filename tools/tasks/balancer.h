/* Measures how fast each replica is, and chooses the replica for the next task. It does no I/O. */
#pragma once

#include "base/alloc.h"

struct replica_load {
    bool is_reachable;
    uint32_t backlog; /* the tasks that it was sent and has not answered */
    int64_t since_ns; /* when its last result came, or its backlog began if that is later */
    /*
     * The time for which it had a backlog, and the tasks that it served in that time. Both are
     * halved now and then, so that recent tasks count most.
     */
    double busy_ns, served;
    int64_t least_latency_ns;
    uint64_t answered;
    /*
     * Whether it has answered a task. The first result may have waited for a model to load, so it
     * is not measured.
     */
    bool is_warm;
};

void balancer_note_task(struct replica_load *load, int64_t now_ns);
/* Records `count` results. `latency_ns` is the latency of the last of them. */
void balancer_note_results(struct replica_load *load, uint32_t count, int64_t latency_ns,
                           int64_t now_ns);

/*
 * Applies Min-min to `waiting` tasks that are taken to be alike: each goes to the replica that
 * would finish it soonest. A replica is sent only enough to keep it busy for a moment, so that
 * later tasks are placed by newer measurements.
 *
 * Returns the index of the replica for the next task, or -1 if that task should wait.
 */
int balancer_choose(struct replica_load *const *loads, size_t count, uint64_t waiting,
                    int64_t now_ns);
