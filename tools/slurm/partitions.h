/* The grid's nodes, arranged in partitions as sinfo and scontrol show them. */
#pragma once

#include "tools/slurm/front_ends.h"

/*
 * Slurm's tools know a partition by its name alone, and so does -p. The sites' partitions of one
 * name therefore form a list, in which that of the user's own site comes first.
 */
struct partition_part {
    const char *site;
    const PartitionInfo *rules;
    struct partition_part *next;
};

/*
 * ANY_PARTITION comes first, and then the partitions of each site's rules. A site whose rules have
 * none has one for each GPU model.
 */
struct partitions {
    struct partition_part **items;
    size_t count;
    const NodeList *nodes;
};

bool partitions_fetch(struct context *context, struct partitions *partitions);
/* Returns the rules of the part that has the node, looking from `part` on; or NULL. */
const PartitionInfo *partition_of_node(const struct partition_part *part, const NodeInfo *node);
