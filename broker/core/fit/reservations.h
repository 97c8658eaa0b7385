/*
 * What operators have reserved; "reservation" is backfill's word in here. An outsider's job gets
 * what is booked only if its limit ends it before the booking begins.
 */
#pragma once

#include "broker/core/fit/fit.h"

struct booking {
    struct arena arena;
    Booking *terms;
};

/* Whether the booking keeps this job out, if it starts then. */
bool booking_excludes(const Booking *booking, const struct ask *ask, const struct bank *bank,
                      int64_t start_us);
/* What the bank must leave for others if the job starts then, beyond what they still run there. */
struct amount bookings_withhold(const struct ask *ask, const struct bank *bank, int64_t start_us);
/* The same for a start now, if they ran nothing. */
struct amount bookings_withhold_whole(const struct ask *ask, const struct bank *bank);
/* What is unused of the bookings that now hold for its user and not for `other`, who may be NULL.
 */
struct amount bookings_grant(const struct ask *ask, const struct bank *bank,
                             const struct user *other);
bool booking_holds_for(const Booking *booking, const struct ask *ask);
