/*
 * Finds foreign use of a GPU: processes that belong neither to the GPU's job nor to a desktop, and
 * memory that no process accounts for. The broker places no job on such a GPU.
 */
#pragma once

#include <sys/types.h>

#include "proto/model/inventory.h"
#include "proto/probe.pb-c.h"

struct gpu_owner {
    bool has_job;     /* A job has had the GPU since the driver was asked. */
    pid_t supervisor; /* of the job that has the GPU now, or 0 */
};

/*
 * Lists the foreign uses in `out`. Returns the MiB that the GPU's own job uses, or -1 if unknown.
 */
int64_t foreign_use_classify(struct arena *arena, const ProbedGpu *gpu, struct gpu_owner owner,
                             GpuCondition *out);
