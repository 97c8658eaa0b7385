#include "tools/slurm/partitions.h"

#include <strings.h>

#include "base/lists.h"
#include "proto/model/gpu_model.h"
#include "proto/model/job_spec.h"

static void add_unless_known(struct arena *arena, struct partitions *all, char *name, char *model)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcasecmp(all->items[i]->name, name) == 0)
            return;

    ARENA_NEW(arena, PartitionInfo, partition, PARTITION_INFO__INIT);

    partition->name = name;
    partition->gpu_model = model;
    all->items[all->count++] = partition;
}

bool partitions_fetch(struct context *context, struct partitions *partitions)
{
    struct arena *arena = &context->arena;
    Empty empty = EMPTY__INIT;
    const Message *nodes =
        context_ask(context, MESSAGE_OF(LIST_NODES, list_nodes, &empty), MESSAGE__BODY_NODES);
    const Message *reply = nodes ? context_ask(context, MESSAGE_OF(READ_RULES, read_rules, &empty),
                                               MESSAGE__BODY_RULES)
                                 : NULL;

    if (!reply)
        return false;

    const RulesInfo *rules = reply->rules;
    const NodeList *list = nodes->nodes;
    size_t most = 1 + rules->n_partitions;

    for (size_t i = 0; i < list->n_nodes; i++) {
        if (!list->nodes[i]->inventory)
            return FAIL(&context->error, "the broker's list of nodes is incomplete");
        most += list->nodes[i]->inventory->n_gpus;
    }
    *partitions = (struct partitions){ARENA_ARRAY(arena, const PartitionInfo *, most), 0, list};
    add_unless_known(arena, partitions, ANY_PARTITION, "");
    for (size_t i = 0; i < rules->n_partitions; i++)
        partitions->items[strcasecmp(rules->partitions[i]->name, ANY_PARTITION) == 0
                              ? 0
                              : partitions->count++] = rules->partitions[i];
    for (size_t i = 0; !rules->n_partitions && i < list->n_nodes; i++) {
        for (size_t j = 0; j < list->nodes[i]->inventory->n_gpus; j++) {
            char *model = list->nodes[i]->inventory->gpus[j]->model;

            add_unless_known(arena, partitions, partition_word(arena, "", model), model);
        }
    }
    return true;
}

bool partition_has_node(const PartitionInfo *partition, const NodeInfo *node)
{
    bool has_model = !*partition->gpu_model;

    for (size_t i = 0; !has_model && i < node->inventory->n_gpus; i++)
        has_model = gpu_model_matches(partition->gpu_model, node->inventory->gpus[i]->model);
    return has_model && (!*partition->nodes || node_list_has(partition->nodes, node->name));
}
