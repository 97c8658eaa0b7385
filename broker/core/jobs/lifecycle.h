/*
 * This folder changes the state of jobs: it starts, stops, requeues and ends them, and emits the
 * effects that go with each change. The choice of which job starts where is in core/schedule.
 *
 * This folder may use base, base/parse, proto/model, and core/search, model, queue and fit.
 */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/state.h"
#include "broker/core/queue/queue.h"

/*
 * This is the only place where a job's phase changes. A job that is given PHASE_WAITING goes to
 * the dependent, unreconciled or throttled phase instead if one applies. Its run, if any, is freed.
 */
void job_set_phase(struct core *core, struct job *job, enum phase phase);
/* The job must not have a run yet. The caller saves its record. */
void job_set_priority(struct core *core, struct job *job, int32_t priority);
/* Lets a job from a backup start. The caller saves its record. */
void job_clear_restored(struct core *core, struct job *job);

/* These add an effect with the job's present record, or with a copy of the given one. */
void job_emit(struct core *core, const struct job *job, enum effect_kind kind);
void job_emit_record(struct core *core, const struct job *job, enum effect_kind kind,
                     const JobRecord *record);

/* Dispatches a job in PHASE_RUNNING to an allocation that is free, and whose devices are chosen. */
void job_start(struct core *core, struct job *job, const struct fit_query *query,
               const struct allocation *allocation);
/* Gives a job in PHASE_RUNNING a run, with the GPUs, cores and memory that the record names. */
void job_attach_run(struct core *core, struct job *job, const JobRecord *record,
                    int64_t expected_end_us);
/* Call this once the job is known to run. It emits EFFECT_CONFIRM if that is still due. */
void job_confirm_start(struct core *core, struct job *job);
/* Tells the job's node to stop it. The job holds its resources until the node reports its end. */
void job_stop(struct core *core, struct job *job, enum stop_cause cause, const char *actor,
              const char *reason);
/* Saves the final record and forgets the job. Its submission stays until core_clear_effects. */
void job_finish(struct core *core, struct job *job, const JobRecord *record);
/* Cancels a job that is not running. `cause` follows "cancelled by the broker, because". */
void job_cancel_waiting(struct core *core, struct job *job, const char *cause, int64_t now_us);

/* Admits as many tasks of each throttled array to the queue as its throttle allows. */
void throttles_review(struct core *core);
/*
 * Notes that a node need not be waited for after a restore. The last one frees the restored jobs.
 */
void node_mark_reconciled(struct core *core, struct node *node);
