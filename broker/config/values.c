#include "broker/config/values.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/lists.h"
#include "broker/config/value_texts.h"
#include "broker/core/query.h"
#include "proto/model/cost.h"

enum {
    MOST_HEARTBEAT_S = 600,
    MOST_COUNT = 1000000,
    MOST_LEVEL = 10000
};

/* Removes spaces, as in "128 GB" or "2h 30m", but not between two digits. */
static const char *unspaced(struct value value)
{
    char *text = arena_strdup(value.arena, value.text), *out = text;

    for (const char *at = text; *at; at++)
        if (*at != ' ' ||
            (at > text && isdigit((unsigned char)at[-1]) && isdigit((unsigned char)at[1])))
            *out++ = *at;
    *out = '\0';
    return text;
}

static bool means_none(const char *text)
{
    return list_has("never forever none unlimited off", text);
}

static bool read_period(struct value value, struct error *error)
{
    *(uint32_t *)value.field = 0;
    return means_none(value.text) || parse_duration_s(unspaced(value), value.field, error);
}

static bool read_time(struct value value, struct error *error)
{
    return read_period(value, error) &&
           (*(uint32_t *)value.field || FAIL(error, "write a time above zero"));
}

static bool read_period_us(struct value value, struct error *error)
{
    uint32_t seconds;
    bool valid = read_period((struct value){value.arena, value.text, &seconds}, error);

    *(int64_t *)value.field = seconds * SECOND_US;
    return valid;
}

static bool read_heartbeat(struct value value, struct error *error)
{
    const int64_t *span_us = value.field;

    return read_period_us(value, error) &&
           ((*span_us && *span_us <= MOST_HEARTBEAT_S * SECOND_US) ||
            FAIL(error, "write from 1s to 10m"));
}

static bool read_count(struct value value, struct error *error)
{
    return parse_count(value.text, 0, MOST_COUNT, value.field, error);
}

/*
 * The field holds 0 for no limit. The file may not say 0, since a reader would take that to mean
 * that nothing is allowed.
 */
static bool read_limit(struct value value, struct error *error)
{
    *(uint32_t *)value.field = 0;
    return means_none(value.text) || parse_count(value.text, 1, MOST_COUNT, value.field, error) ||
           FAIL(error, "%s, or 'none'", error->text);
}

static bool read_level(struct value value, struct error *error)
{
    return parse_count(value.text, 0, MOST_LEVEL, value.field, error);
}

static bool read_size(struct value value, struct error *error)
{
    return parse_size_mib(unspaced(value), value.field, error);
}

static bool read_price(struct value value, struct error *error)
{
    const int64_t *price = value.field;

    return money_parse(value.text, value.field, error) &&
           ((*price >= 0 && *price <= PRICE_MOST) ||
            FAIL(error, "write a price from 0 to a million"));
}

static bool read_hundredths(struct value value, struct error *error)
{
    int64_t millionths;

    if (!money_parse(value.text, &millionths, error) || millionths < MONEY_UNIT / 100 ||
        millionths > 10000 * MONEY_UNIT)
        return FAIL(error, "'%s' is not a number from 0.01 to 10000", value.text);
    *(uint32_t *)value.field = (uint32_t)(millionths / (MONEY_UNIT / 100));
    return true;
}

static bool read_command(struct value value, struct error *error)
{
    *(const char **)value.field =
        means_none(value.text) ? NULL : arena_strdup(value.arena, value.text);
    return *value.text || FAIL(error, "write a command, or 'none'");
}

static bool read_text(struct value value, struct error *error)
{
    *(const char **)value.field = arena_strdup(value.arena, value.text);
    return text_fits(value.text, GPU_MODEL_MAX_BYTES) ||
           FAIL(error, "write text of up to %d bytes", GPU_MODEL_MAX_BYTES);
}

static bool read_default_qos(struct value value, struct error *error)
{
    value.field = &((struct rules *)value.field)->default_qos;
    return read_text(value, error);
}

static bool read_currency(struct value value, struct error *error)
{
    value.text = means_none(value.text) ? "" : value.text;
    return read_text(value, error);
}

/* A list has room up to the next power of two, so that one of many lines is seldom copied. */
static size_t room_for(size_t len)
{
    size_t room = 1;

    while (room <= len)
        room *= 2;
    return room;
}

/* Repeating a key adds to its list, so that a long list can take several lines. */
static void append(struct value value)
{
    char **list = value.field;
    const char *separator = **list ? ", " : "";
    size_t len = strlen(*list), room = room_for(len + strlen(separator) + strlen(value.text));

    if (!len || room > room_for(len))
        *list = memcpy(arena_alloc(value.arena, room), *list, len);
    snprintf(*list + len, room - len, "%s%s", separator, value.text);
}

static bool read_models(struct value value, struct error *error)
{
    append(value);
    return text_fits(*(const char **)value.field, GPU_MODEL_MAX_BYTES) ||
           FAIL(error, "write models in up to %d bytes", GPU_MODEL_MAX_BYTES);
}

static bool read_names(struct value value, struct error *error)
{
    const char *rest = value.text;

    for (struct list_item item; list_next(&rest, &item);)
        if (!text_is_full_name(arena_copy(value.arena, item.text, item.len)))
            return FAIL(error, "'%.*s' cannot be a name; " NAME_RULE, (int)item.len, item.text);
    append(value);
    return *value.text || FAIL(error, "write names, with commas");
}

static bool read_nodes(struct value value, struct error *error)
{
    append(value);
    return *value.text ? node_list_validate(value.text, error)
                       : FAIL(error, "write nodes like gpu[1-5], or all");
}

/* Returns the place of `text` among the words, or -1 with the error set. */
static int choose(const char *text, const char *words, const char *advice, struct error *error)
{
    struct list_item item;

    for (int place = 0; list_next(&words, &item); place++)
        if (list_item_is(item, text))
            return place;
    error_set(error, "'%s' is not available; write %s", text, advice);
    return -1;
}

static bool read_switch(struct value value, struct error *error)
{
    int place = choose(value.text, "no yes false true off on", "yes or no", error);

    *(bool *)value.field = place % 2;
    return place >= 0;
}

static bool read_ties(struct value value, struct error *error)
{
    int place = choose(value.text, "turn submission", "turn or submission", error);

    *(bool *)value.field = place;
    return place >= 0;
}

static bool read_backfill(struct value value, struct error *error)
{
    int place = choose(value.text, "off easy predictive", "easy, predictive or off", error);

    *(enum backfill *)value.field = MAX(place, 0);
    return place >= 0;
}

static bool read_placement(struct value value, struct error *error)
{
    return rules_set_placement(value.field, value.text) ||
           choose(value.text, "", rules_placement_names(), error) >= 0;
}

static bool read_policy(struct value value, struct error *error)
{
    return rules_set_policy(value.field, value.text) ||
           choose(value.text, "", rules_policy_names(), error) >= 0;
}

const struct value_type backfill_value = {read_backfill, write_backfill},
                        command_value = {read_command, write_text},
                        count_value = {read_count, write_count},
                        currency_value = {read_currency, write_text},
                        default_qos_value = {read_default_qos, write_default_qos},
                        heartbeat_value = {read_heartbeat, write_period_us},
                        hundredths_value = {read_hundredths, write_hundredths},
                        level_value = {read_level, write_count},
                        limit_value = {read_limit, write_limit},
                        models_value = {read_models, write_list},
                        names_value = {read_names, write_list, .has_names = true},
                        nodes_value = {read_nodes, write_list, .has_names = true},
                        period_value = {read_period, write_period},
                        period_us_value = {read_period_us, write_period_us},
                        placement_value = {read_placement, write_placement},
                        policy_value = {read_policy, write_policy},
                        price_value = {read_price, write_price},
                        size_value = {read_size, write_size},
                        switch_value = {read_switch, write_switch},
                        ties_value = {read_ties, write_ties},
                        time_value = {read_time, write_period};
