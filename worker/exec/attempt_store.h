/*
 * The worker's store: the attempts that it holds, those that it has settled, and how often it has
 * run each signed job. That count is never pruned, since it is what refuses a replayed job.
 */
#pragma once

#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "store/store.h"

typedef void ledger_visitor(void *context, const AttemptRecord *record);

struct store *ledger_open(const char *state, struct error *error);
/* Whether it could take a further attempt, and still settle all that it holds. */
bool ledger_has_room(struct store *ledger);
/* The node's last drain or resume, which a restored broker would otherwise forget. NULL for none.
 */
void ledger_save_drain(struct store *ledger, const NodeRecord *drain);
NodeRecord *ledger_load_drain(struct store *ledger, struct arena *arena);
/*
 * False if it has had this attempt before, or the job has run here as often as its user allowed.
 * `unstarted` of the job's unsettled attempts are known not to have run.
 */
bool ledger_take(struct store *ledger, const AttemptRecord *record, uint32_t unstarted);
/* An attempt that never started does not count as a run. */
void ledger_settle(struct store *ledger, const AttemptRecord *record, const Outcome *outcome,
                   int64_t wall_us);
void ledger_each_held(struct store *ledger, ledger_visitor *visit, void *context);
/* Their recollections have outcomes. */
void ledger_each_settled(struct store *ledger, uint64_t from_job_id, ledger_visitor *visit,
                         void *context);
/* Forgets the oldest of those that were settled before a time, and names each. Returns a time that
 * `before_us` must pass for there to be more. */
int64_t ledger_prune(struct store *ledger, int64_t before_us, size_t most,
                     void (*forgotten)(void *context, const AttemptId *id), void *context);
