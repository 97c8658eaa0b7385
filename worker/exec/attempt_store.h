/*
 * The worker's store: the attempts that it holds, those that it has settled, and how often it has
 * run each signed job. That count is never pruned, since it is what refuses a replayed job.
 */
#pragma once

#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "store/store.h"

typedef void attempt_store_visitor(void *context, const AttemptRecord *record);

struct store *attempt_store_open(const char *state, struct error *error);
/* Whether it could take a further attempt, and still settle all that it holds. */
bool attempt_store_has_room(struct store *attempt_store);
/* The node's last drain or resume, which a restored broker would otherwise forget. NULL for none.
 */
void attempt_store_save_drain(struct store *attempt_store, const NodeRecord *drain);
NodeRecord *attempt_store_load_drain(struct store *attempt_store, struct arena *arena);
/*
 * False if it has had this attempt before, or the job has run here as often as its user allowed.
 * `unstarted` of the job's unsettled attempts are known not to have run.
 */
bool attempt_store_add(struct store *attempt_store, const AttemptRecord *record,
                       uint32_t unstarted);
/* An attempt that never started does not count as a run. */
void attempt_store_acknowledge(struct store *attempt_store, const AttemptRecord *record,
                               const Outcome *outcome, int64_t wall_us);
void attempt_store_each_held(struct store *attempt_store, attempt_store_visitor *visit,
                             void *context);
/* Their recollections have outcomes. */
void attempt_store_each_acknowledged(struct store *attempt_store, uint64_t from_job_id,
                                     attempt_store_visitor *visit, void *context);
/* Forgets the oldest of those that were settled before a time, and names each. Returns a time that
 * `before_us` must pass for there to be more. */
int64_t attempt_store_prune(struct store *attempt_store, int64_t before_us, size_t most,
                            void (*forgotten)(void *context, const AttemptId *id), void *context);
