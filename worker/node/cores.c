#include "worker/node/cores.h"

#include <string.h>

struct cores cores_make(struct arena *arena, const Topology *topology, uint32_t offered)
{
    if (!topology || !topology->usable || topology->usable->n_cores < offered)
        return (struct cores){0};
    return (struct cores){topology, ARENA_ARRAY(arena, bool, topology->usable->n_cores)};
}

static bool contains(const uint32_t *list, size_t count, uint32_t core)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == core)
            return true;
    return false;
}

void cores_mark(struct cores *cores, const uint32_t *list, size_t count, bool taken)
{
    for (size_t i = 0; cores->topology && i < cores->topology->usable->n_cores; i++)
        if (contains(list, count, cores->topology->usable->cores[i]))
            cores->taken[i] = taken;
}

static const CpuSet *cores_near_card(const Topology *topology, const char *bus_id)
{
    for (size_t i = 0; i < topology->n_near; i++)
        if (strcmp(topology->near[i]->bus_id, bus_id) == 0)
            return topology->near[i];
    return topology->usable;
}

/* Takes up to `count` free cores from one set, and returns how many it took. */
static size_t take_among(struct cores *cores, const CpuSet *among, size_t count, uint32_t *out)
{
    const CpuSet *usable = cores->topology->usable;
    size_t taken = 0;

    for (size_t i = 0; i < usable->n_cores && taken < count; i++) {
        if (cores->taken[i] ||
            (among != usable && !contains(among->cores, among->n_cores, usable->cores[i])))
            continue;
        cores->taken[i] = true;
        out[taken++] = usable->cores[i];
    }
    return taken;
}

size_t cores_take(struct cores *cores, size_t count, const char *const *bus_ids, size_t card_count,
                  uint32_t *out)
{
    size_t taken = 0;

    if (!cores->topology)
        return 0;
    for (size_t i = 0; i < card_count; i++)
        taken += take_among(cores, cores_near_card(cores->topology, bus_ids[i]),
                            howmany(count - taken, card_count - i), out + taken);
    taken += take_among(cores, cores->topology->usable, count - taken, out + taken);
    if (taken == count)
        return count;
    cores_mark(cores, out, taken, false);
    return 0;
}
