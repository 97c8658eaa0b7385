#include "broker/config/value_texts.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "broker/core/query.h"
#include "proto/model/money.h"

#define NONE "none"

const char *write_count(struct arena *arena, const void *field)
{
    return arena_printf(arena, "%" PRIu32, *(const uint32_t *)field);
}

const char *write_limit(struct arena *arena, const void *field)
{
    return *(const uint32_t *)field ? write_count(arena, field) : NONE;
}

const char *write_period(struct arena *arena, const void *field)
{
    static const struct {
        char letter;
        uint32_t seconds;
    } units[] = {{'d', 24 * 3600}, {'h', 3600}, {'m', 60}, {'s', 1}};
    uint32_t rest = *(const uint32_t *)field;
    const char *text = "";

    for (size_t i = 0; i < ARRAY_LEN(units); rest %= units[i++].seconds)
        if (rest >= units[i].seconds)
            text = arena_printf(arena, "%s%" PRIu32 "%c", text, rest / units[i].seconds,
                                units[i].letter);
    return *text ? text : NONE;
}

const char *write_period_us(struct arena *arena, const void *field)
{
    return write_period(arena, &(uint32_t){(uint32_t)(*(const int64_t *)field / SECOND_US)});
}

const char *write_size(struct arena *arena, const void *field)
{
    uint64_t mib = *(const uint64_t *)field;

    return mib % 1024 ? arena_printf(arena, "%" PRIu64 "M", mib)
           : mib      ? arena_printf(arena, "%" PRIu64 "G", mib / 1024)
                      : "0";
}

/* Writes a number of millionths with two decimals, or with as many more as it has. */
static const char *write_millionths(struct arena *arena, int64_t millionths)
{
    char *text = arena_printf(arena, "%" PRId64 ".%06" PRId64, millionths / MONEY_UNIT,
                              millionths % MONEY_UNIT);

    for (char *last = text + strlen(text) - 1; *last == '0' && last > strchr(text, '.') + 2; last--)
        *last = '\0';
    return text;
}

const char *write_price(struct arena *arena, const void *field)
{
    return write_millionths(arena, *(const int64_t *)field);
}

const char *write_hundredths(struct arena *arena, const void *field)
{
    return write_millionths(arena, *(const uint32_t *)field * (MONEY_UNIT / 100));
}

const char *write_list(struct arena *arena, const void *field)
{
    (void)arena;
    return *(const char *const *)field;
}

const char *write_text(struct arena *arena, const void *field)
{
    const char *text = write_list(arena, field);

    return text && *text ? text : NONE;
}

const char *write_switch(struct arena *arena, const void *field)
{
    (void)arena;
    return *(const bool *)field ? "yes" : "no";
}

const char *write_ties(struct arena *arena, const void *field)
{
    (void)arena;
    return *(const bool *)field ? "submission" : "turn";
}

const char *write_backfill(struct arena *arena, const void *field)
{
    static const char *const names[] = {
        [BACKFILL_OFF] = "off", [BACKFILL_EASY] = "easy", [BACKFILL_PREDICTIVE] = "predictive"};

    (void)arena;
    return names[*(const enum backfill *)field];
}

const char *write_policy(struct arena *arena, const void *field)
{
    (void)arena;
    return rules_policy_name(field);
}

const char *write_placement(struct arena *arena, const void *field)
{
    (void)arena;
    return rules_placement_name(field);
}

/* Without a default this is empty, and not "none", which could be the name of a QoS. */
const char *write_default_qos(struct arena *arena, const void *field)
{
    const struct rules *rules = field;
    const struct qos *qos = rules_qos(rules, rules->default_qos);

    (void)arena;
    return qos ? qos->name : "";
}
