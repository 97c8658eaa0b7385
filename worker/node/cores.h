/* Which cores each job is pinned to. */
#pragma once

#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct cores {
    const Topology *topology; /* NULL where nothing is pinned */
    bool *taken;              /* by position among the usable ones */
};

/* Pins nothing if more cores are offered than there are. Borrows the topology, which may be NULL.
 */
struct cores cores_make(struct arena *arena, const Topology *topology, uint32_t offered);
/*
 * Takes `count` cores into `out`, an equal share near each of the cards, as far as that goes.
 * Returns `count`, or 0 if the job is to run unpinned.
 */
size_t cores_take(struct cores *cores, size_t count, const char *const *bus_ids, size_t card_count,
                  uint32_t *out);
void cores_mark(struct cores *cores, const uint32_t *list, size_t count, bool taken);
