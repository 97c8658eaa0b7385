/* Measures a job's CPU time and memory: from its cgroup if it has one, and otherwise from /proc. */
#pragma once

#include <sys/resource.h>

#include "worker/cgroup/job_cgroup.h"
#include "worker/ipc/supervisor.h"

struct usage_tracker {
    struct status_file *status;
    const struct job_cgroup *cgroup;
    int64_t earlier_cpu_us; /* what earlier jobs used in the same cgroup; negative if unknown */
    int64_t reaped_cpu_us;
    unsigned ticks;
};

struct usage_tracker usage_start(struct status_file *status, const struct job_cgroup *cgroup);
/* Call it every second. It writes the job's usage to the status file. */
void usage_sample(struct usage_tracker *tracker);
void usage_add_reaped(struct usage_tracker *tracker, const struct rusage *used);
