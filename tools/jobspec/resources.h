/* Reduces Slurm's many ways of asking for GPUs, cores and memory to one request for one node. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"
#include "tools/jobspec/gres.h"

/* The options as they were given. A field is 0 if its option was not. */
struct job_resources {
    struct gpu_request gpus, gres, per_node, per_task;
    uint32_t tasks, tasks_per_node, tasks_per_gpu, cpus_per_task, cpus_per_gpu, min_cpus;
    uint64_t mem_mib, mem_per_cpu_mib, mem_per_gpu_mib, gpu_mem_mib;
};

static inline bool job_resources_takes(enum job_option option)
{
    return option >= OPTION_GPUS && option <= OPTION_NODE_LIST;
}

/* Parses the value of one option for which job_resources_takes is true. */
bool job_resources_read(struct arena *arena, enum job_option option, const char *value,
                        struct job_resources *size, struct error *error);
/*
 * Call it once all options are read. It sets the spec's resources, and the SLURM_* variables that
 * tell the job what it asked for.
 */
bool job_resources_apply(struct arena *arena, struct job_resources size, const char *const *values,
                         JobSpec *spec, struct error *error);
