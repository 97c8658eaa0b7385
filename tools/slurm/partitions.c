#include "tools/slurm/partitions.h"

#include <string.h>

#include "base/lists.h"
#include "proto/model/gpu_model.h"
#include "proto/model/job_spec.h"
#include "proto/model/names.h"

struct builder {
    struct arena *arena;
    struct partitions *all;
};

/* Does nothing if the site has a partition of this name already. */
static void add(struct builder *builder, const char *site, const PartitionInfo *rules)
{
    struct partitions *all = builder->all;
    struct partition_part **next = NULL;

    for (size_t i = 0; !next && i < all->count; i++)
        if (strcasecmp(all->items[i]->rules->name, rules->name) == 0)
            next = &all->items[i];
    for (next = next ? next : &all->items[all->count++]; *next; next = &(*next)->next)
        if (strcmp((*next)->site, site) == 0)
            return;
    *next = arena_copy(builder->arena, &(struct partition_part){site, rules},
                       sizeof(struct partition_part));
}

static void add_for_model(struct builder *builder, const char *site, char *name, char *model)
{
    ARENA_NEW(builder->arena, PartitionInfo, partition, PARTITION_INFO__INIT);

    partition->name = name;
    partition->gpu_model = model;
    add(builder, site, partition);
}

static void add_site(struct builder *builder, const RulesInfo *rules)
{
    const NodeList *list = builder->all->nodes;

    for (size_t i = 0; i < rules->n_partitions; i++)
        if (strcasecmp(rules->partitions[i]->name, ANY_PARTITION) == 0)
            add(builder, rules->site, rules->partitions[i]);
    add_for_model(builder, rules->site, ANY_PARTITION, "");
    for (size_t i = 0; i < rules->n_partitions; i++)
        add(builder, rules->site, rules->partitions[i]);
    for (size_t i = 0; !rules->n_partitions && i < list->n_nodes; i++) {
        const NodeInfo *node = list->nodes[i];

        for (size_t j = 0; strcmp(node->site, rules->site) == 0 && j < node->inventory->n_gpus; j++)
            add_for_model(builder, rules->site,
                          partition_word(builder->arena, "", node->inventory->gpus[j]->model),
                          node->inventory->gpus[j]->model);
    }
}

bool partitions_fetch(struct context *context, struct partitions *partitions)
{
    RulesQuery query = RULES_QUERY__INIT;

    query.with_other_sites = true;

    const Message *nodes =
        context_ask(context, EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES);
    const Message *reply = nodes ? context_ask(context, MESSAGE_OF(READ_RULES, read_rules, &query),
                                               MESSAGE__BODY_RULES)
                                 : NULL;

    if (!reply)
        return false;

    const RulesInfo *own = reply->rules;
    const NodeList *list = nodes->nodes;
    struct builder builder = {&context->arena, partitions};
    size_t most = 1 + own->n_partitions;

    for (size_t i = 0; i < own->n_other_sites; i++)
        most += own->other_sites[i]->n_partitions;
    for (size_t i = 0; i < list->n_nodes; i++) {
        if (!list->nodes[i]->inventory)
            return FAIL(&context->error, "the broker's list of nodes is incomplete");
        most += list->nodes[i]->inventory->n_gpus;
    }
    *partitions =
        (struct partitions){ARENA_ARRAY(&context->arena, struct partition_part *, most), 0, list};
    add_site(&builder, own);
    for (size_t i = 0; i < own->n_other_sites; i++)
        add_site(&builder, own->other_sites[i]);
    return true;
}

const PartitionInfo *partition_of_node(const struct partition_part *part, const NodeInfo *node)
{
    while (part && strcmp(part->site, node->site) != 0)
        part = part->next;
    if (!part)
        return NULL;

    const PartitionInfo *rules = part->rules;
    bool has_model = !*rules->gpu_model;

    for (size_t i = 0; !has_model && i < node->inventory->n_gpus; i++)
        has_model = gpu_model_matches(rules->gpu_model, node->inventory->gpus[i]->model);
    return has_model && (!*rules->nodes || node_list_has(rules->nodes, name_split(node->name).name))
               ? rules
               : NULL;
}
