/*
 * What operators have reserved; "reservation" is backfill's word in here. An outsider's job gets
 * what is booked only if its limit ends it before the booking begins.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Whether the booking keeps this job out, if it starts then. */
bool reservation_excludes(const Reservation *reservation, const struct fit_query *query,
                          const struct gpu_group *group, int64_t start_us);
/* What the bank must leave for others if the job starts then, beyond what they still run there. */
struct amount reservations_for_others(const struct fit_query *query, const struct gpu_group *group,
                                      int64_t start_us);
/* The same for a start now, if they ran nothing. */
struct amount reservations_for_others_if_idle(const struct fit_query *query,
                                              const struct gpu_group *group);
/* What is unused of the bookings that now hold for its user and not for `other`, who may be NULL.
 */
struct amount reservations_own_unused(const struct fit_query *query, const struct gpu_group *group,
                                      const struct user *other);
bool reservation_holds_for(const Reservation *reservation, const struct fit_query *query);

/* Returns how many of the group's GPUs this part of a reservation takes. */
int64_t reserved_node_gpus_in(const ReservedNode *part, const struct gpu_group *group);

int64_t reservations_next_change_us(const struct core *core, int64_t now_us);

bool reservations_plan(const struct core *core, struct arena *arena, const char *site,
                       const ReservationRequest *request, Reservation *reservation,
                       struct error *error);

void reservations_add(struct core *core, const Reservation *terms);

bool reservations_drop(struct core *core, const char *name);
