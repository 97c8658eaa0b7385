/* Chooses the cores that each job is pinned to, and tracks which are taken. */
#pragma once

#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct cores {
    const Topology *topology; /* NULL if jobs are not pinned */
    bool *taken;              /* one for each core in `topology->usable` */
};

/*
 * Borrows the topology, which may be NULL. Jobs are not pinned without one, or if the worker offers
 * more cores than the machine has.
 */
struct cores cores_make(struct arena *arena, const Topology *topology, uint32_t offered);
/*
 * Takes `count` free cores and writes their numbers to `out`. As far as possible, an equal share is
 * near each of the job's GPUs. Returns `count`, or 0 if the job must run unpinned.
 */
size_t cores_take(struct cores *cores, size_t count, const char *const *bus_ids, size_t card_count,
                  uint32_t *out);
/* Marks the listed cores as taken or as free. */
void cores_mark(struct cores *cores, const uint32_t *list, size_t count, bool taken);
