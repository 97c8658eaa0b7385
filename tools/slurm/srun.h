/* srun's own options. They are numbered after those of a job, which srun also takes. */
#pragma once

#include "tools/jobspec/flags.h"

enum srun_option {
    SRUN_LABEL = JOB_OPTION_COUNT,
    SRUN_KILL_ON_BAD_EXIT,
    SRUN_EXACT,
    SRUN_OVERLAP,
    SRUN_OVERCOMMIT,
    SRUN_MPI,
    SRUN_JOB_ID,
    /*
     * The rest are accepted and ignored. They ask for what happens anyway, or for a placement that
     * changes no result.
     */
    SRUN_UNBUFFERED,
    SRUN_CPU_BIND,
    SRUN_PRESERVE_ENV,
    SRUN_WHOLE,
    SRUN_OPTION_COUNT
};
