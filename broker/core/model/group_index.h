#pragma once

#include "broker/core/model/cluster.h"

/* Takes from what is free; a negative amount gives back. */
void gpu_group_take(struct gpu_group *group, struct amount amount);
/* Keep the pools' trees true: the first before a bank goes, the second once its node has changed.
 */
void gpu_group_unindex(struct gpu_group *group);
void node_reindex(struct node *node);
/* The first open bank that sorts at or after this many free GPUs and cores. */
struct gpu_group *gpu_type_seek(const struct gpu_type *gpu_type, int64_t free_milligpus,
                                int64_t free_cpus);
/* Starts keeping `roomy`, if this is a pool of GPU hosts. Only jobs without GPUs have use for it.
 */
void gpu_type_index_spare_cpus(struct gpu_type *gpu_type);
/* The first bank in `roomy` that has this many spare cores. */
struct gpu_group *gpu_type_seek_spare_cpus(const struct gpu_type *gpu_type, int64_t spare_cpus);
