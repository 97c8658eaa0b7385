/* What stands in a job's way on a node. Call these in schedule_inspect. */
#pragma once

#include "broker/core/fit/fit.h"

/* From the furthest from starting to the nearest. */
enum obstacle {
    OBSTACLE_UNWANTED,
    OBSTACLE_SIZE,
    OBSTACLE_NOT_LENT,
    OBSTACLE_NO_DIRECTORY,
    OBSTACLE_NO_ROOM,
    OBSTACLE_CLOSED,
    OBSTACLE_BARRED,
    OBSTACLE_FOREIGN,
    OBSTACLE_BOOKED,
    OBSTACLE_BUSY,
    OBSTACLE_HEADROOM,
    OBSTACLE_KEPT,
    OBSTACLE_NONE,
    OBSTACLE_KINDS
};

/* What keeps the job from taking this much of the bank now. */
enum obstacle obstacle_in(const struct ask *ask, const struct bank *bank, struct amount need);
/* Of the bookings that keep the job out of the bank, the one that begins first; or NULL. */
const Booking *obstacle_booking(const struct ask *ask, const struct bank *bank);
/* Words that follow "the node is". */
const char *obstacle_text(const struct ask *ask, struct arena *arena, enum obstacle obstacle,
                          const struct bank *bank);
/* A sentence, or NULL if the offer has no nodes. Lowers `soonest_us` to when one will have room. */
const char *obstacles_describe(const struct ask *ask, const struct offer *offer, bool names_site,
                               struct arena *arena, int64_t *soonest_us);
