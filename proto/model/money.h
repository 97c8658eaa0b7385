/* Money, in millionths of the grid's currency. All arithmetic on it is in integers. */
#pragma once

#include "base/parse/units.h"

#define MONEY_UNIT INT64_C(1000000)
#define MONEY_MOST (INT64_C(1000000000) * MONEY_UNIT)

/* Accepts amounts like 2, 0.50 and -12.345678. */
bool money_parse(const char *text, int64_t *amount, struct error *error);
/* Formats an amount with three decimals, rounding a half away from zero. */
struct short_text money_format(int64_t amount);
struct money_text {
    char text[128];
};

/* Formats an amount with its currency, which may be empty. */
struct money_text money_label(int64_t amount, const char *currency);
/* Formats a range like "1.000 to 2.000 CNY", or a single amount if both ends are equal. */
struct money_text money_range_label(int64_t least, int64_t most, const char *currency);
/* Returns the cost of `span_us` at an hourly rate, to the nearest millionth. */
int64_t money_for(int64_t per_hour, int64_t span_us);
