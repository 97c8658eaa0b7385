/* A job's changes of state, and the effects that go with them. For use inside the core. */
#pragma once

#include "broker/core/core.h"
#include "broker/core/fit/fit.h"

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

/* Undoes a start that never happened. */
void job_take_back(struct core *core, struct job *job, int64_t now_us);
/* Ends the job as the outcome says, or requeues it. `started` is the record of that attempt. */
void job_conclude(struct core *core, struct job *job, const JobRecord *started,
                  const Outcome *outcome, int64_t now_us);
/* The same for a running attempt that has surely stopped, though its node has not said how. */
void job_write_off(struct core *core, struct job *job, const char *actor, const char *reason,
                   int64_t now_us);
/* The node no longer keeps the jobs of a restored backup from starting. */
void node_mark_reconciled(struct core *core, struct node *node);
/* Whether no job but this one holds a GPU that the record names. */
bool node_has_gpus_free(const struct node *node, const JobRecord *record, const struct job *job);
/* Whether the broker is stopping it for good. */
bool run_is_cancelled(const struct run *run);
/* The node has not handed the job back this time, so a start that was in doubt is announced. */
void job_confirm_start(struct core *core, struct job *job);
bool run_is_listed(const struct run *run, AttemptId *const *held, size_t held_count);
/* Saves the reason, and has the node stop the job. */
void job_stop(struct core *core, struct job *job, const char *actor, const char *reason,
              bool preempted);
/* Lets as many tasks of each throttled array wait or run as it allows. */
void throttles_review(struct core *core);
int64_t reservations_next_change_us(const struct core *core, int64_t now_us);
