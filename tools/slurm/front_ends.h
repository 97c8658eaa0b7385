/*
 * Slurm's commands, built on gpool's client. One program, gpool-slurm, is all of them, and tells by
 * the name it was called by which one to be. Scripts and workflow managers parse what these
 * commands print, so their output and exit statuses follow Slurm's.
 *
 * This folder may use base, proto, store and the libraries in tools/.
 */
#pragma once

#include "tools/submit/context.h"

/* sbatch and srun exit with this status after a bad option. The other commands exit with 1. */
enum {
    EXIT_BAD_OPTION = 255
};

command sacct_main, sacctmgr_main, sbatch_main, scancel_main, scontrol_main, sinfo_main,
    squeue_main, srun_main;
