/*
 * Parses the dates and times in a trace. One without a time zone is taken as UTC, so that a replay
 * gives the same result on every machine.
 */
#pragma once

#include "base/error.h"

enum date_order {
    DATES_UNKNOWN,
    DATES_DAY_FIRST,
    DATES_MONTH_FIRST
};

/* Returns the order if only one is possible, as in 25/12/2027, and otherwise DATES_UNKNOWN. */
enum date_order timestamp_order(const char *text);
/* Parses a date with an optional time, or a Unix time, into seconds since 1970. */
bool timestamp_parse(const char *text, enum date_order order, double *seconds, struct error *error);
