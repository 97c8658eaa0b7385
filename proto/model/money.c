#include "proto/model/money.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"

bool money_parse(const char *text, int64_t *amount, struct error *error)
{
    const char *at = text + (*text == '-' || *text == '+');
    int64_t whole = 0, place = MONEY_UNIT, digits = 0;

    for (; isdigit((unsigned char)*at) && whole <= MONEY_MOST; at++, digits++)
        whole = whole * 10 + (*at - '0') * MONEY_UNIT;
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at) && place > 1; at++, digits++)
            whole += (*at - '0') * (place /= 10);
    if (*at || !digits || whole > MONEY_MOST)
        return FAIL(error,
                    "'%s' is not an amount; write one like 2 or 0.50, with up to six decimals and "
                    "no more than a billion",
                    text);
    *amount = *text == '-' ? -whole : whole;
    return true;
}

struct short_text money_format(int64_t amount)
{
    uint64_t thousandths = ((amount < 0 ? -(uint64_t)amount : (uint64_t)amount) + 500) / 1000;
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%s%" PRIu64 ".%03" PRIu64,
             amount < 0 && thousandths ? "-" : "", thousandths / 1000, thousandths % 1000);
    return out;
}

struct money_text money_label(int64_t amount, const char *currency)
{
    return money_range_label(amount, amount, currency);
}

struct money_text money_range_label(int64_t least, int64_t most, const char *currency)
{
    struct money_text out;

    snprintf(out.text, sizeof(out.text), "%s%s%s%s%s",
             least == most ? "" : money_format(least).text, least == most ? "" : " to ",
             money_format(most).text, *currency ? " " : "", currency);
    return out;
}

int64_t money_for(int64_t per_hour, int64_t span_us)
{
    __int128 amount = ((__int128)MAX(per_hour, 0) * MAX(span_us, 0) + HOUR_US / 2) / HOUR_US;

    return (int64_t)MIN(amount, MONEY_MOST);
}
