/* Whether and where a request fits: now, around the reservations, or ever. */
#pragma once

#include "broker/core/fit/fit_query.h"

/* Whether only other jobs can be in the way there. */
bool fit_can_wait_for(const struct fit_query *query, const struct gpu_group *group);
/* What it must leave there for bookings and as headroom, if it starts then. For `growth`, see
 * headroom.h. */
struct amount fit_must_leave(const struct fit_query *query, const struct gpu_group *group,
                             int64_t start_us, struct amount growth);
/* What is free there now, less that. */
struct amount fit_free_amount(const struct fit_query *query, const struct gpu_group *group);
/* What it could take there now, around the reservations and bookings. */
struct amount fit_room(const struct fit_query *query, const struct gpu_group *group);
/* The tightest bank of the pool, among those that would delay it least, where the job can start
 * now and delay no reservation. */
bool fit_now(const struct fit_query *query, const struct gpu_type *gpu_type,
             struct allocation *allocation);
/* Take a spot from what is free and from what the reservations leave spare, or give it back. */
void allocation_take(const struct fit_query *query, const struct allocation *allocation);
void allocation_return(const struct fit_query *query, const struct allocation *allocation);
/* Whether some node could hold the job if it had no jobs: at its best, or as it is now. */
bool fit_ever(const struct fit_query *query, bool as_it_is_now);
