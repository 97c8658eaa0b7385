#include "worker/libexec/supervisor/usage.h"

#include "base/parse/units.h"
#include "worker/libexec/supervisor/descendants.h"

enum {
    TICKS_PER_SCAN = 5
};

struct usage_tracker usage_start(struct status_file *status, const struct job_cgroup *cgroup)
{
    return (struct usage_tracker){status, cgroup, job_cgroup_cpu_us(cgroup)};
}

static void note(struct status_usage *usage, int64_t cpu_us, int64_t bytes)
{
    usage->cpu_us = MAX(usage->cpu_us, cpu_us);
    usage->peak_mem_mib = MAX(usage->peak_mem_mib, howmany(bytes, MIB_BYTES));
}

void usage_sample(struct usage_tracker *tracker)
{
    int64_t cpu_us = job_cgroup_cpu_us(tracker->cgroup) - tracker->earlier_cpu_us;
    int64_t bytes = job_cgroup_memory_bytes(tracker->cgroup);

    if (tracker->earlier_cpu_us < 0 || bytes < 0) {
        if (tracker->ticks++ % TICKS_PER_SCAN)
            return;

        struct proc total = descendants_total();

        cpu_us = tracker->reaped_cpu_us + total.cpu_us;
        bytes = bytes < 0 ? total.resident_bytes : bytes;
    }
    tracker->status->usage.mem_mib = howmany(bytes, MIB_BYTES);
    note(&tracker->status->usage, cpu_us, bytes);
}

void usage_add_reaped(struct usage_tracker *tracker, const struct rusage *used)
{
    tracker->reaped_cpu_us += (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND_US +
                              used->ru_utime.tv_usec + used->ru_stime.tv_usec;
    note(&tracker->status->usage, tracker->reaped_cpu_us, used->ru_maxrss * 1024);
}
