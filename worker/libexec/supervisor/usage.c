#include "worker/libexec/supervisor/usage.h"

#include "base/parse/units.h"
#include "worker/libexec/supervisor/descendants.h"

enum {
    TICKS_PER_SCAN = 5
};

struct meter meter_start(struct slot *slot, const struct job_cgroup *cgroup)
{
    return (struct meter){slot, cgroup, job_cgroup_cpu_us(cgroup)};
}

static void note(struct slot_usage *usage, int64_t cpu_us, int64_t bytes)
{
    usage->cpu_us = MAX(usage->cpu_us, cpu_us);
    usage->peak_mem_mib = MAX(usage->peak_mem_mib, howmany(bytes, MIB_BYTES));
}

void meter_tick(struct meter *meter)
{
    int64_t cpu_us = job_cgroup_cpu_us(meter->cgroup) - meter->earlier_cpu_us;
    int64_t bytes = job_cgroup_memory_bytes(meter->cgroup);

    if (meter->earlier_cpu_us < 0 || bytes < 0) {
        if (meter->ticks++ % TICKS_PER_SCAN)
            return;

        struct proc total = descendants_total();

        cpu_us = meter->reaped_cpu_us + total.cpu_us;
        bytes = bytes < 0 ? total.resident_bytes : bytes;
    }
    meter->slot->usage.mem_mib = howmany(bytes, MIB_BYTES);
    note(&meter->slot->usage, cpu_us, bytes);
}

void meter_add_reaped(struct meter *meter, const struct rusage *used)
{
    meter->reaped_cpu_us += (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND_US +
                            used->ru_utime.tv_usec + used->ru_stime.tv_usec;
    note(&meter->slot->usage, meter->reaped_cpu_us, used->ru_maxrss * 1024);
}
