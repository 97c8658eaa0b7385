/* Slurm's many ways to ask for GPUs, cores and memory, brought down to one node's. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"
#include "tools/jobspec/gres.h"

/* 0 where it was not asked for. */
struct job_resources {
    struct gpu_request gpus, gres, per_node, per_task;
    uint32_t tasks, tasks_per_node, tasks_per_gpu, cpus_per_task, cpus_per_gpu, min_cpus;
    uint64_t mem_mib, mem_per_cpu_mib, mem_per_gpu_mib, gpu_mem_mib;
};

static inline bool job_resources_takes(enum job_option option)
{
    return option >= OPTION_GPUS && option <= OPTION_NODE_LIST;
}

/* Reads one value. */
bool job_resources_read(struct arena *arena, enum job_option option, const char *value,
                        struct job_resources *size, struct error *error);
/* Once all are read: sets the spec's resources, and the SLURM_* variables that repeat them. */
bool job_resources_apply(struct arena *arena, struct job_resources size, const char *const *values,
                         JobSpec *spec, struct error *error);
