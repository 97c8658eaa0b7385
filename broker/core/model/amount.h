#pragma once

#include "base/alloc.h"
#include <stdbool.h>
#include <stdint.h>

/* Signed, since a node may come back smaller than what its jobs hold. */
struct amount {
    int64_t gpus, cpus, mem_mib;
};

static inline struct amount amount_plus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus + b.gpus, a.cpus + b.cpus, a.mem_mib + b.mem_mib};
}

static inline struct amount amount_minus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus - b.gpus, a.cpus - b.cpus, a.mem_mib - b.mem_mib};
}

static inline struct amount amount_least(struct amount a, struct amount b)
{
    return (struct amount){MIN(a.gpus, b.gpus), MIN(a.cpus, b.cpus), MIN(a.mem_mib, b.mem_mib)};
}

static inline struct amount amount_most(struct amount a, struct amount b)
{
    return (struct amount){MAX(a.gpus, b.gpus), MAX(a.cpus, b.cpus), MAX(a.mem_mib, b.mem_mib)};
}

static inline bool amount_covers(struct amount have, struct amount need)
{
    return have.gpus >= need.gpus && have.cpus >= need.cpus && have.mem_mib >= need.mem_mib;
}
