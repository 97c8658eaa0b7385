/* Slurm's many ways to ask for GPUs, cores and memory, brought down to one node's. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"

struct gpu_wish {
    bool is_given;
    uint32_t count;
    const char *model;
};

/* 0 where it was not asked for. */
struct job_size {
    struct gpu_wish gpus, gres, per_node, per_task;
    uint32_t tasks, tasks_per_node, tasks_per_gpu, cpus_per_task, cpus_per_gpu, min_cpus;
    uint64_t mem_mib, mem_per_cpu_mib, mem_per_gpu_mib, gpu_mem_mib;
};

static inline bool job_size_takes(enum job_option option)
{
    return option >= OPTION_GPUS && option <= OPTION_NODE_LIST;
}

/* Reads one value. */
bool job_size_read(struct arena *arena, enum job_option option, const char *value,
                   struct job_size *size, struct error *error);
/* Once all are read: sets the spec's resources, and the SLURM_* variables that repeat them. */
bool job_size_apply(struct arena *arena, struct job_size size, const char *const *values,
                    JobSpec *spec, struct error *error);

/* [MODEL:]N */
bool gpu_wish_parse(struct arena *arena, const char *text, struct gpu_wish *wish,
                    struct error *error);
/* Of a value of --gres. */
const char *gres_without_gpus(struct arena *arena, const char *text);
bool gres_names_disk(const char *text);
