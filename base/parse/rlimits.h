/* The resource limits that a job can take from its submitter, under Slurm's names for them. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#define RLIMIT_NAMES "AS CORE CPU DATA FSIZE MEMLOCK NOFILE NPROC RSS STACK"

/* Soft limits, indexed by RLIMIT_*. Only those whose bit is set in `given` apply. */
struct soft_limits {
    uint32_t given;
    uint64_t values[RLIM_NLIMITS];
};

/* Returns the RLIMIT_* value for one of RLIMIT_NAMES, ignoring case, or -1 for any other name. */
int rlimit_of_name(const char *name);
