/* The dates and times in a trace. One without a zone counts as UTC, so that every machine agrees.
 */
#pragma once

#include "base/error.h"

enum date_order {
    DATES_UNKNOWN,
    DATES_DAY_FIRST,
    DATES_MONTH_FIRST
};

/* The order that a date like 25/12/2027 gives away; DATES_UNKNOWN for any other. */
enum date_order stamp_order(const char *text);
/* Seconds since 1970. */
bool stamp_parse(const char *text, enum date_order order, double *seconds, struct error *error);
