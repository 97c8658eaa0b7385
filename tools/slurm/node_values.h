/* What is known of a node, in the words and forms that Slurm has for it. */
#pragma once

#include "base/arena.h"
#include "proto/wire.pb-c.h"

enum node_state {
    NODE_IDLE,
    NODE_MIXED,
    NODE_ALLOCATED,
    /* On a node in one of the next three states, a job of the viewer's would not start. */
    NODE_PLANNED,
    NODE_RESERVED,
    NODE_MAINTENANCE,
    NODE_DRAINING,
    NODE_DRAINED,
    NODE_DOWN
};

enum node_state node_state_of(const NodeInfo *node);
/*
 * Returns why the node is closed, or why the viewer's job would not start there. It may be empty.
 */
const char *node_reason(struct arena *arena, const NodeInfo *node);
/* Returns the node's GPUs, like "gpu:a100:4", or "(null)" if it has none. */
const char *node_gres(struct arena *arena, const NodeInfo *node);
/* Returns the node's GPU models, as the features that -C accepts. */
const char *node_features(struct arena *arena, const NodeInfo *node);
