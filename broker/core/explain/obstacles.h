/* What stands in a job's way on a node. Call these in schedule_inspect. */
#pragma once

#include "broker/core/fit/node_filter.h"

/* What keeps the job from taking this much of the bank now. */
enum obstacle obstacle_in(const struct fit_query *query, const struct gpu_group *group,
                          struct amount need);
/* Of the bookings that keep the job out of the bank, the one that begins first; or NULL. */
const Reservation *obstacle_reservation(const struct fit_query *query,
                                        const struct gpu_group *group);
/* Words that follow "the node is". */
const char *obstacle_text(const struct fit_query *query, struct arena *arena,
                          enum obstacle obstacle, const struct gpu_group *group);
/* A sentence, or NULL if the offer has no nodes. Lowers `soonest_us` to when one will have room. */
const char *obstacles_describe(const struct fit_query *query, const struct candidate *candidate,
                               bool names_site, struct arena *arena, int64_t *soonest_us);
