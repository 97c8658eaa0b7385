/* A job's changes of state, and the effects that go with them. For use inside the core. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/state.h"
#include "broker/core/queue/queue.h"

/* The one place where a job's phase changes. PHASE_ABSENT is both before and after its life. */
void job_set_phase(struct core *core, struct job *job, enum phase phase);
void job_emit(struct core *core, const struct job *job, enum effect_kind kind);
void job_emit_record(struct core *core, const struct job *job, enum effect_kind kind,
                     const JobRecord *record);
/* Gives a job in PHASE_RUNNING the GPUs, cores and memory that its record names. */
void job_attach_run(struct core *core, struct job *job, const JobRecord *record,
                    int64_t expected_end_us);
/* Starts a job that was admitted, on a spot that is free. */
void job_start(struct core *core, struct job *job, const struct fit_query *query,
               const struct allocation *allocation);
/* Saves the final record and forgets the job. Its submission stays until core_settle. */
void job_finish(struct core *core, struct job *job, const JobRecord *record);
/* Ends a job that is not running. `cause` is a clause that says why the broker does so. */
void job_cancel_waiting(struct core *core, struct job *job, const char *cause, int64_t now_us);
/* A job from a backup may start from now on. The caller saves its record. */
void job_clear_restored(struct core *core, struct job *job);

/* The node no longer keeps the jobs of a restored backup from starting. */
void node_mark_reconciled(struct core *core, struct node *node);
/* The node has not handed the job back this time, so a start that was in doubt is announced. */
void job_confirm_start(struct core *core, struct job *job);
/* Saves the reason, and has the node stop the job. */
void job_stop(struct core *core, struct job *job, enum stop_cause cause, const char *actor,
              const char *reason);
/* Lets as many tasks of each throttled array wait or run as it allows. */
void throttles_review(struct core *core);

void job_set_priority(struct core *core, struct job *job, int32_t priority);
