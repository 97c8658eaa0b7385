/*
 * Prunes finished jobs. A submission is kept for `keep_finished` (`keep_s`) after its last job has
 * ended. After that, only a HistoryRecord and the records of earlier attempts remain of each job.
 */
#pragma once

#include "broker/db/submissions.h"

/* Notes that a submission's last job ended at `now_us`. Returns when it is due to be pruned. */
int64_t prune_later(struct store *store, uint64_t submission_id, uint32_t keep_s, int64_t now_us);
/*
 * Prunes a bounded number of the jobs that are due. Returns the wall time at which to call it
 * again, which is not after `now_us` if more may be due.
 */
int64_t prune_step(struct store *store, struct arena *arena, uint32_t keep_s, int64_t now_us);
/* Like submission_of_job, for a job whose submission is partly pruned and so hidden from that. */
bool prune_submission_of_job(struct store *store, struct arena *arena, uint64_t job_id,
                             struct stored_submission *out);
