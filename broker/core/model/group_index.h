/*
 * Each GPU type keeps the groups of its open nodes in trees (see struct gpu_type), so that the
 * scheduler finds the tightest fit by a seek. These functions keep those trees in order.
 */
#pragma once

#include "broker/core/model/cluster.h"

/* Takes an amount from what is free, or gives it back if it is negative, and reindexes the node. */
void gpu_group_take(struct gpu_group *group, struct amount amount);
/* Call this before a group is freed. */
void gpu_group_unindex(struct gpu_group *group);
/* Call this when a node opens or closes, or when what it has free or its runs' ends change. */
void node_reindex(struct node *node);
/* Returns the first group in `open` that sorts at or after these free GPUs and cores, or NULL. */
struct gpu_group *gpu_type_seek(const struct gpu_type *gpu_type, int64_t free_milligpus,
                                int64_t free_cpus);
/*
 * Starts keeping `by_spare_cpus` if the type is GPU_TYPE_GPU_HOSTS. That costs time at each start
 * and end, so it is put off until a job without GPUs needs it.
 */
void gpu_type_index_spare_cpus(struct gpu_type *gpu_type);
/* Returns the first group in `by_spare_cpus` that has at least this many spare cores, or NULL. */
struct gpu_group *gpu_type_seek_spare_cpus(const struct gpu_type *gpu_type, int64_t spare_cpus);
