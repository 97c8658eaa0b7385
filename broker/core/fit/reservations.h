/*
 * Reservations, by which operators keep GPUs or nodes for some users or for maintenance. Anyone
 * else's job may use what is reserved only if its time limit ends it before the reservation begins.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Whether the reservation keeps this job out if the job starts at `start_us`. */
bool reservation_excludes(const Reservation *reservation, const struct fit_query *query,
                          const struct gpu_group *group, int64_t start_us);
/*
 * Returns what a job that starts at `start_us` must leave in the group for other users'
 * reservations, beyond what those users still run there.
 */
struct amount reservations_for_others(const struct fit_query *query, const struct gpu_group *group,
                                      int64_t start_us);
/* Returns that amount for a start now, as if those users ran nothing. */
struct amount reservations_for_others_if_idle(const struct fit_query *query,
                                              const struct gpu_group *group);
/*
 * Returns the unused part of the reservations that are in force for the job's user and do not also
 * admit `other`, who may be NULL.
 */
struct amount reservations_own_unused(const struct fit_query *query, const struct gpu_group *group,
                                      const struct user *other);
/* Whether the reservation is in force now, and admits the job's user by its site's groups. */
bool reservation_holds_for(const Reservation *reservation, const struct site *site,
                           const struct fit_query *query);

/* Returns how many of the group's GPUs this part of a reservation takes. */
int64_t reserved_node_gpus_in(const ReservedNode *part, const struct gpu_group *group);

/* Returns when a reservation next begins or ends, or NEVER_US. */
int64_t reservations_next_change_us(const struct core *core, int64_t now_us);

/* Fills in the nodes of `reservation` from the site's, and prefers those that will be emptiest. */
bool reservations_plan(const struct core *core, struct arena *arena, const char *site,
                       const ReservationRequest *request, Reservation *reservation,
                       struct error *error);

void reservations_add(struct core *core, const Reservation *terms);

/* Returns false if no reservation has this name. */
bool reservations_drop(struct core *core, const char *name);
