/*
 * The time zone of a loan's hours. The operator's machine reads the zone's clock changes from the
 * tz database. They are signed with the loan, so that the broker and the workers agree on them.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "proto/identity.pb-c.h"

/* Gives the loan this process's time zone, or none if the loan has no hours. */
bool loan_zone_take_local(struct arena *arena, Loan *loan, struct error *error);
/* Reads the clock changes again if this machine's tz database has the loan's zone. */
void loan_zone_renew(struct arena *arena, Loan *loan);
