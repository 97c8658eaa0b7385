/* The grid's nodes, arranged in partitions as sinfo and scontrol show them. */
#pragma once

#include "tools/slurm/front_ends.h"

/* ANY_PARTITION comes first. Where the rules name none, each GPU model follows. */
struct partitions {
    const PartitionInfo **items;
    size_t count;
    const NodeList *nodes;
};

enum node_state {
    NODE_IDLE,
    NODE_MIXED,
    NODE_ALLOCATED,
    /* On a node in one of these three, the viewer's job would not start. */
    NODE_PLANNED,
    NODE_RESERVED,
    NODE_MAINTENANCE,
    NODE_DRAINING,
    NODE_DRAINED,
    NODE_DOWN
};

bool partitions_fetch(struct context *context, struct partitions *partitions);
bool partition_has(const PartitionInfo *partition, const NodeInfo *node);
enum node_state node_state_of(const NodeInfo *node);
/* Why the node is closed, or what the viewer's job lacks there. It may be empty. */
const char *node_reason(struct arena *arena, const NodeInfo *node);
/* gpu:a100:4, or (null). */
const char *node_gres(struct arena *arena, const NodeInfo *node);
/* Its GPU models, which -C takes. */
const char *node_features(struct arena *arena, const NodeInfo *node);
