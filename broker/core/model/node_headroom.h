#pragma once

#include "broker/core/model/run.h"

enum {
    THOUSAND = 1000
};

struct amount headroom_of(const struct gpu_group *group, int64_t milligpus);
struct amount headroom_in_whole_units(struct amount thousandths);
struct amount headroom_for_gpus(const struct node *node,
                                struct amount (*counted)(const struct gpu_group *group));
struct amount headroom_taken_by_overtaker(int64_t since_us, const struct run *run,
                                          const struct node *node);
/* In thousandths of a core and of a MiB, since a GPU's share can be a fraction of one. */
struct amount headroom_for_one_gpu(const struct gpu_group *group, const struct rules *rules);
/* The fewest cores that any job which leaves the headroom of all GPUs must leave there now. */
int64_t headroom_least_cpus(const struct node *node);
