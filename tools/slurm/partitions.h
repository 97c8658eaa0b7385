/* The grid's nodes, arranged in partitions as sinfo and scontrol show them. */
#pragma once

#include "tools/slurm/front_ends.h"

/* ANY_PARTITION comes first. Where the rules name none, each GPU model follows. */
struct partitions {
    const PartitionInfo **items;
    size_t count;
    const NodeList *nodes;
};

bool partitions_fetch(struct context *context, struct partitions *partitions);
bool partition_has_node(const PartitionInfo *partition, const NodeInfo *node);
