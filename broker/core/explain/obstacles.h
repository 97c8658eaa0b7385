/*
 * Finds and describes what keeps a job off each node. Call these from within schedule_inspect, so
 * that the holds of the jobs ahead are in place.
 */
#pragma once

#include "broker/core/fit/node_filter.h"

/*
 * Returns the query that the functions below need for a candidate's nodes. It leaves out the limits
 * of a QoS, which are told once for a site and not for each node, so OBSTACLE_LIMIT is about money.
 */
struct fit_query obstacles_query(const struct fit_query *query, const struct candidate *candidate);
/* Returns what keeps the job from taking `need` in the group now, or OBSTACLE_NONE. */
enum obstacle obstacle_in(const struct fit_query *query, const struct gpu_group *group,
                          struct amount need);
/* Returns the earliest reservation that keeps the job out of the group, or NULL. */
const Reservation *obstacle_reservation(const struct fit_query *query,
                                        const struct gpu_group *group);
/* Returns words that can follow both "the node is" and "3 nodes are". */
const char *obstacle_text(const struct fit_query *query, struct arena *arena,
                          enum obstacle obstacle, const struct gpu_group *group);
/*
 * Returns a sentence about the candidate's nodes, or NULL if it has none. Lowers `soonest_us` to
 * when one of them will have room.
 */
const char *obstacles_describe(const struct fit_query *query, const struct candidate *candidate,
                               bool names_site, struct arena *arena, int64_t *soonest_us);
