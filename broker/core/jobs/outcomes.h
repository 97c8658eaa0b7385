/* Decides what the end of an attempt means for its job, which either ends or is requeued. */
#pragma once

#include "broker/core/model/state.h"

/* Undoes a dispatch that never started, so that it does not count as an attempt. */
void job_undo_start(struct core *core, struct job *job, int64_t now_us);
/* Ends or requeues the job by a node's outcome. `started` is the record of that attempt. */
void job_apply_outcome(struct core *core, struct job *job, const JobRecord *started,
                       const Outcome *outcome, int64_t now_us);
/* Ends or requeues a running job as NODE_FAIL, when no outcome will come from its node. */
void job_end_without_outcome(struct core *core, struct job *job, const char *actor,
                             const char *reason, int64_t now_us);
