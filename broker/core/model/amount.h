/* An amount of GPUs, cores and memory, and arithmetic on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"

/* The core counts GPUs in thousandths. Jobs, loans and reservations ask for whole ones. */
#define WHOLE_GPU INT64_C(1000)

/* The fields are signed, since a node may come back smaller than what its jobs hold. */
struct amount {
    int64_t milligpus, cpus, mem_mib;
};

/* Rounds towards zero. */
static inline int64_t whole_gpus(int64_t milligpus)
{
    return milligpus / WHOLE_GPU;
}

static inline struct amount amount_plus(struct amount a, struct amount b)
{
    return (struct amount){a.milligpus + b.milligpus, a.cpus + b.cpus, a.mem_mib + b.mem_mib};
}

static inline struct amount amount_minus(struct amount a, struct amount b)
{
    return (struct amount){a.milligpus - b.milligpus, a.cpus - b.cpus, a.mem_mib - b.mem_mib};
}

static inline struct amount amount_least(struct amount a, struct amount b)
{
    return (struct amount){MIN(a.milligpus, b.milligpus), MIN(a.cpus, b.cpus),
                           MIN(a.mem_mib, b.mem_mib)};
}

static inline struct amount amount_most(struct amount a, struct amount b)
{
    return (struct amount){MAX(a.milligpus, b.milligpus), MAX(a.cpus, b.cpus),
                           MAX(a.mem_mib, b.mem_mib)};
}

static inline bool amount_covers(struct amount have, struct amount need)
{
    return have.milligpus >= need.milligpus && have.cpus >= need.cpus &&
           have.mem_mib >= need.mem_mib;
}
