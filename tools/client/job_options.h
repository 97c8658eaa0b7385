/* The options that describe a job, on the command line and on the lines of a batch. */
#pragma once

#include "base/flags.h"
#include "proto/job_spec.h"

enum job_option {
    OPTION_NAME,
    OPTION_GPUS,
    OPTION_GRES,
    OPTION_GPU_MEM,
    OPTION_CPUS,
    OPTION_MEM,
    OPTION_TIME,
    OPTION_ESTIMATE,
    OPTION_PARTITION,
    OPTION_SITE,
    OPTION_DIRECTORY,
    OPTION_OUTPUT,
    OPTION_ERROR,
    OPTION_NODES,
    OPTION_ARRAY,
    OPTION_HOLD,
    OPTION_REQUEUE,
    OPTION_NO_REQUEUE,
    OPTION_DEPENDENCY,
    OPTION_QOS,
    OPTION_ACCOUNT,
    OPTION_MAX_PRICE,
    OPTION_NICE,
    OPTION_DEADLINE,
    OPTION_SIGNAL,
    OPTION_PREEMPTIBLE,
    OPTION_ENV,
    OPTION_FETCH,
    /* These concern the command, not one job. */
    OPTION_SEND,
    OPTION_EXCLUDE,
    OPTION_PTY,
    OPTION_DRY_RUN,
    OPTION_BATCH,
    OPTION_JSON,
    JOB_OPTION_COUNT,
};

extern const struct flag job_flags[JOB_OPTION_COUNT];

/* [MODEL:]N */
bool job_options_gpus(struct arena *arena, const char *text, Resources *wanted,
                      struct error *error);
/* The spec for a command, or for a script's name and arguments. NULL on failure. */
JobSpec *job_options_spec(struct arena *arena, const char *const *values, char *const *argv,
                          int argc, struct error *error);
