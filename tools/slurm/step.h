/*
 * A step is what one srun starts inside a job: ranks of one command, on the job's cores and GPUs.
 */
#pragma once

#include "tools/client/job_greeting.h"
#include "tools/jobspec/slurm_forms.h"
#include "tools/slurm/srun.h"
#include "tools/submit/context.h"

/*
 * A GPU's name for CUDA, and its number on the node. They differ under the device filter, where
 * CUDA numbers a job's GPUs from 0.
 */
struct step_gpu {
    const char *cuda_name, *node_number;
};

#define STEP_INPUT_TO_ALL UINT32_MAX

struct step {
    struct arena *arena;
    const char **values; /* srun's options, by enum job_option and enum srun_option */
    char **argv;
    uint32_t id, ranks, cpus_per_rank;
    uint32_t limit_s, wait_s; /* from --time and --wait; 0 for none */
    bool kills_on_failure;    /* whether one rank's failure stops the others */
    pid_t supervisor;
    const char *input_pattern; /* names the file that each rank reads; NULL for srun's own input */
    uint32_t input_rank;       /* the rank that gets srun's own input, or STEP_INPUT_TO_ALL */
    struct step_gpu *gpus;     /* the GPUs that the step may use */
    size_t gpu_count;
    struct gpu_binding binding;
};

/* Returns whether a value of --input, --output or --error is a rank's number. */
bool step_names_rank(const char *mode);

/* Runs a step with srun's options, and returns srun's exit status. */
int step_run(struct context *context, const struct usage *usage, const char **values,
             struct operands job, const struct job_greeting *greeting);

/*
 * Waits until `cpus` of the job's cores and `gpus` of its GPUs are held by no other step, and holds
 * them until the process ends. The step is then pinned to those cores, and has only those GPUs.
 */
bool step_share_take(struct step *step, uint32_t job_cpus, uint32_t cpus, uint32_t gpus,
                     struct error *error);

/* Starts the ranks, and waits until all have ended. Returns the highest exit code. */
int ranks_run(const struct step *step);
