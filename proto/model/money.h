/* Money, in millionths of the grid's currency. All arithmetic on it is in integers. */
#pragma once

#include "base/parse/units.h"

#define MONEY_UNIT INT64_C(1000000)
#define MONEY_MOST (INT64_C(1000000000) * MONEY_UNIT)

/* 2, 0.50, -12.345678. */
bool money_parse(const char *text, int64_t *amount, struct error *error);
/* To three decimals, rounding a half away from zero. */
struct short_text money_format(int64_t amount);
struct money_text {
    char text[128];
};

/* The same with a currency, which may be empty; and "1.000 to 2.000 CNY" unless both are one. */
struct money_text money_label(int64_t amount, const char *currency);
struct money_text money_range_label(int64_t least, int64_t most, const char *currency);
/* What a rate for each hour comes to over a span, to the nearest millionth. */
int64_t money_for(int64_t per_hour, int64_t span_us);
