/*
 * The arithmetic of headroom, which is the cores and memory that a node keeps for its unused GPUs.
 * fit/headroom.h has the rules; this part is here because the index of groups sorts by it.
 *
 * Headroom is counted in thousandths of a core and of a MiB, since a GPU's share can be a fraction.
 */
#pragma once

#include "broker/core/model/run.h"

enum {
    THOUSAND = 1000
};

/* Returns the headroom for one of the group's GPUs. It is kept in group->headroom. */
struct amount headroom_for_one_gpu(const struct gpu_group *group);
/* Returns the headroom for this many of the group's GPUs. */
struct amount headroom_of(const struct gpu_group *group, int64_t milligpus);
/* Adds up the headroom over the node's groups, for as many GPUs of each as `counted` returns. */
struct amount headroom_for_gpus(const struct node *node,
                                struct amount (*counted)(const struct gpu_group *group));
/*
 * Returns what the allocation holds beyond the headroom of its own GPUs, or nothing if its run
 * started before `since_us`. Default sizes never come out of other GPUs' headroom, so only explicit
 * ones count.
 */
struct amount headroom_taken_by_overtaker(int64_t since_us, const struct allocation *allocation);
/* Converts to whole cores and MiB, rounding down. A negative amount gives 0. */
struct amount headroom_in_whole_units(struct amount thousandths);
/* Returns the fewest whole cores that a job must leave now, if it leaves headroom for all GPUs. */
int64_t headroom_least_cpus(const struct node *node);
