/* Tells the processes on a GPU that are its job's, or a desktop's, from those that are in the way.
 */
#pragma once

#include <sys/types.h>

#include "proto/model/inventory.h"
#include "proto/probe.pb-c.h"

struct gpu_owner {
    bool let;         /* to a job, at some time since the driver was asked */
    pid_t supervisor; /* of the job that has it now, or 0 */
};

/* Lists the foreign uses in `out`. Returns the memory that its job has, or -1 if that is unknown.
 */
int64_t foreign_use_classify(struct arena *arena, const ProbedGpu *gpu, struct gpu_owner gpu_owners,
                             GpuCondition *out);
