#include "tools/slurm/node_values.h"

#include <string.h>

#include "proto/model/job_spec.h"
#include "tools/print/access.h"

enum node_state node_state_of(const NodeInfo *node)
{
    if (!node->reachable)
        return NODE_DOWN;
    if (node->closed)
        return node->jobs ? NODE_DRAINING : NODE_DRAINED;
    switch (node->access ? node->access->availability : AVAILABILITY__AVAILABILITY_FREE) {
    case AVAILABILITY__AVAILABILITY_FREE:
        return !node->jobs ? NODE_IDLE : node->free_cpus ? NODE_MIXED : NODE_ALLOCATED;
    case AVAILABILITY__AVAILABILITY_FULL:
        return NODE_ALLOCATED;
    case AVAILABILITY__AVAILABILITY_HELD:
        return NODE_PLANNED;
    case AVAILABILITY__AVAILABILITY_MAINTENANCE:
        return NODE_MAINTENANCE;
    default:
        return NODE_RESERVED;
    }
}

const char *node_reason(struct arena *arena, const NodeInfo *node)
{
    return *node->reason ? node->reason : access_note(arena, node->access);
}

static const char *list_models(struct arena *arena, const Inventory *inventory, bool as_gres)
{
    const char *list = NULL;

    for (size_t i = 0; i < inventory->n_gpus; i++) {
        const char *model = inventory->gpus[i]->model;
        size_t earlier = 0, count = 0;

        for (size_t j = 0; j < inventory->n_gpus; j++)
            *(j < i ? &earlier : &count) += strcmp(inventory->gpus[j]->model, model) == 0;
        if (earlier)
            continue;

        const char *word = partition_word(arena, "", model);

        word = as_gres ? arena_printf(arena, "gpu:%s:%zu", word, count) : word;
        list = list ? arena_printf(arena, "%s,%s", list, word) : word;
    }
    return list ? list : "(null)";
}

const char *node_gres(struct arena *arena, const NodeInfo *node)
{
    return list_models(arena, node->inventory, true);
}

const char *node_features(struct arena *arena, const NodeInfo *node)
{
    return list_models(arena, node->inventory, false);
}
