/*
 * Gives a starting worker its membership. A service file repeats the same --join, --name and
 * --broker at every start, so they must still be accepted once the site has moved to another grid.
 */
#pragma once

#include "proto/auth/member.h"

/* The values of those options, each of which may be NULL. */
struct enrolment {
    const char *join, *name, *broker;
};

/* Joins, or loads the membership. Call member_free afterwards, whether or not this succeeds. */
bool enrolment_open(struct member *member, const char *state, struct enrolment given,
                    struct error *error);
