/* What a job uses of cores and memory: from its cell where it has one, else from /proc. */
#pragma once

#include <sys/resource.h>

#include "worker/cgroup/job_cgroup.h"
#include "worker/ipc/supervisor.h"

struct usage_tracker {
    struct status_file *status;
    const struct job_cgroup *cgroup;
    int64_t earlier_cpu_us; /* of the jobs that had its cell before */
    int64_t reaped_cpu_us;
    unsigned ticks;
};

struct usage_tracker usage_start(struct status_file *status, const struct job_cgroup *cgroup);
/* Call every second. */
void usage_sample(struct usage_tracker *tracker);
void usage_add_reaped(struct usage_tracker *tracker, const struct rusage *used);
