/* The grid's nodes, arranged in partitions as sinfo and scontrol show them. */
#pragma once

#include "tools/slurm/front_ends.h"

/*
 * ANY_PARTITION comes first, and then the partitions of the rules. If the rules have none, there is
 * one for each GPU model.
 */
struct partitions {
    const PartitionInfo **items;
    size_t count;
    const NodeList *nodes;
};

bool partitions_fetch(struct context *context, struct partitions *partitions);
bool partition_has_node(const PartitionInfo *partition, const NodeInfo *node);
