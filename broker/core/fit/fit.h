/*
 * This folder answers whether a job may run on a node, whether it fits there, and what it would
 * cost. It starts nothing. This folder may use the core's search, model and queue folders, and
 * base, base/parse and proto/model.
 *
 * A job is tried as a fit query (fit_query.h). node_filter.h says whether it may use a node at all,
 * and limits.h whether its user may start it. This header says whether there is room: now, or ever.
 * Room is what is free, less what operators have reserved (reservations.h), what unused GPUs need
 * (headroom.h) and what is held for jobs ahead in the queue (backfill.h).
 */
#pragma once

#include "broker/core/fit/fit_query.h"

/* Whether the job could start in the group once the jobs that run there have ended. */
bool fit_can_wait_for(const struct fit_query *query, const struct gpu_group *group);
/*
 * Returns what the job must leave in the group for reservations and as headroom, if it starts at
 * `start_us`. headroom_growth explains `growth`.
 */
struct amount fit_must_leave(const struct fit_query *query, const struct gpu_group *group,
                             int64_t start_us, struct amount growth);
/* Returns what is free in the group now, less what the job must leave there. */
struct amount fit_free_amount(const struct fit_query *query, const struct gpu_group *group);
/*
 * Returns what the job could take in the group now, within its loan and without delaying a held
 * job.
 */
struct amount fit_room(const struct fit_query *query, const struct gpu_group *group);
/*
 * Finds a group of this GPU type where the job can start now, and sizes its allocation. Among the
 * groups that would slow the job least, it takes the one with the least free, which keeps whole
 * nodes free.
 */
bool fit_now(const struct fit_query *query, const struct gpu_type *gpu_type,
             struct allocation *allocation);
/*
 * Takes an allocation out of what is free and of what the node's backfill holds leave spare.
 * allocation_return undoes that.
 */
void allocation_take(const struct fit_query *query, const struct allocation *allocation);
void allocation_return(const struct fit_query *query, const struct allocation *allocation);
/*
 * Whether some node could run the job if it had no other jobs. With `as_it_is_now`, closed nodes,
 * GPUs in foreign use, reservations and headroom count against it too.
 */
bool fit_ever(const struct fit_query *query, bool as_it_is_now);
