/* Slurm's commands, as thin layers over the client library. One program is all of them. */
#pragma once

#include "tools/submit/context.h"

/* sbatch and srun exit with this on a bad option, and the others with 1. */
enum {
    EXIT_BAD_OPTION = 255
};

command sacct_main, sacctmgr_main, sbatch_main, scancel_main, scontrol_main, sinfo_main,
    squeue_main, srun_main;
