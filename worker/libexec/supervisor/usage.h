/* What a job uses of cores and memory: from its cell where it has one, else from /proc. */
#pragma once

#include <sys/resource.h>

#include "worker/ipc/supervisor.h"

struct meter {
    struct slot *slot;
    const struct job_cgroup *cgroup;
    int64_t earlier_cpu_us; /* of the jobs that had its cell before */
    int64_t reaped_cpu_us;
    unsigned ticks;
};

struct meter meter_start(struct slot *slot, const struct job_cgroup *cgroup);
/* Call every second. */
void meter_tick(struct meter *meter);
void meter_add_reaped(struct meter *meter, const struct rusage *used);
