#pragma once

#include "broker/core/model/state.h"

/* Undoes a start that never happened. */
void job_undo_start(struct core *core, struct job *job, int64_t now_us);
/* Ends the job as the outcome says, or requeues it. `started` is the record of that attempt. */
void job_apply_outcome(struct core *core, struct job *job, const JobRecord *started,
                       const Outcome *outcome, int64_t now_us);
/* The same for a running attempt that has surely stopped, though its node has not said how. */
void job_end_without_outcome(struct core *core, struct job *job, const char *actor,
                             const char *reason, int64_t now_us);
