/*
 * The worker's database. It has the attempts that the worker holds, those whose outcomes the broker
 * has acknowledged, and a count of the runs of each signed job. The counts are never pruned, since
 * they are what lets the worker refuse a replayed job.
 */
#pragma once

#include "proto/auth/results.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "store/store.h"

typedef void attempt_store_visitor(void *context, const AttemptRecord *record);

/* Returns false if the record is NULL, or if its job is not sealed. */
bool attempt_record_results_key(const AttemptRecord *record, struct results_key *key);

struct store *attempt_store_open(const char *state, struct error *error);
/* Returns whether the disk has room for a new attempt, and for the outcomes of those held. */
bool attempt_store_has_room(struct store *store);
/* Deletes and commits all that is about a grid's jobs and drains, except the counts of runs. */
bool attempt_store_forget_grid(struct store *store, struct error *error);
/*
 * These keep the node's last drain or resume, which a broker that is restored from a backup would
 * otherwise forget. Loading returns NULL if there has been none.
 */
void attempt_store_save_drain(struct store *store, const NodeRecord *drain);
NodeRecord *attempt_store_load_drain(struct store *store, struct arena *arena);
/*
 * Adds an attempt as held, and counts a run of its job. Returns false if the store has had this
 * attempt before, or if the job has run here as often as its user allowed. `unstarted` is the
 * number of the job's held attempts that are known not to have run.
 */
bool attempt_store_add(struct store *store, const AttemptRecord *record, uint32_t unstarted);
/*
 * Saves the outcome, and stops holding the attempt. One that never started is not counted as a run.
 */
void attempt_store_acknowledge(struct store *store, const AttemptRecord *record,
                               const Outcome *outcome, int64_t wall_us);
/* Gives the attempt the next number among the receipts for its borrower, unless it has one. */
void attempt_store_number_receipt(struct store *store, AttemptRecord *record, blob worker_key,
                                  blob broker_key);
/* Returns NULL for an unknown attempt. If it was acknowledged, its report has its outcome. */
AttemptRecord *attempt_store_load(struct store *store, struct arena *arena, const AttemptId *id);
/*
 * These keep the part of a signed job that all the jobs of its submission share, for as long as
 * any of their attempts is kept. It is saved only once. Loading returns NULL if there is none.
 */
void attempt_store_save_submission(struct store *store, const AttemptRecord *record,
                                   const Assignment *assignment);
Assignment *attempt_store_load_submission(struct store *store, struct arena *arena,
                                          const AttemptRecord *record);
void attempt_store_each_held(struct store *store, attempt_store_visitor *visit, void *context);
/* Visits the attempts from this job id on. Each record's `attempt_report` has its outcome. */
void attempt_store_each_acknowledged(struct store *store, uint64_t from_job_id,
                                     attempt_store_visitor *visit, void *context);
/*
 * Deletes up to `most` attempts that were acknowledged before a wall-clock time, in order of job
 * id, and calls `on_delete` for each. Returns a time that `before_us` must pass before another call
 * can delete more.
 */
int64_t attempt_store_prune(struct store *store, int64_t before_us, size_t most,
                            attempt_store_visitor *on_delete, void *context);
