/*
 * Dependencies between jobs. This module releases or cancels the jobs whose dependencies have been
 * decided. model/dependency.h has the structures, and dependency_trackers.h follows the jobs that
 * they wait for.
 */
#pragma once

#include "broker/core/jobs/dependency_trackers.h"

/* Makes the jobs from `first_id` on wait for their prerequisites. */
void dependency_sets_add(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                         int64_t now_us);
/*
 * Releases the jobs whose dependencies have been met. Of those whose dependencies cannot be met, it
 * cancels the ones that asked for that.
 */
void dependency_sets_review(struct core *core, int64_t now_us);
/* Returns when the next delay of a dependency ends, or NEVER_US. */
int64_t dependency_sets_next_us(const struct core *core);
/*
 * Says why a job is blocked, in a clause such as "its dependency can never be met, since job 4
 * ended as FAILED".
 */
const char *dependency_sets_cause(const struct core *core, struct arena *arena,
                                  const struct job *job);
