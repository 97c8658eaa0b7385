/*
 * The kinds of value in the rules file. Each is read into a field of the type that it expects.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct value {
    struct arena *arena;
    const char *text;
    void *field;
};

struct value_type {
    bool (*read)(struct value value, struct error *error);
    /* Returns the field as a text that `read` turns into the same value, unless it was never set.
     */
    const char *(*write)(struct arena *arena, const void *field);
    bool has_names; /* it is a list of users, groups or nodes */
};

/*
 * A "period" is a duration or a word such as "never", which gives 0. A "time" must be above 0. For
 * the policy, the placement and the default QoS, the field is the whole struct rules.
 */
extern const struct value_type backfill_value, command_value, count_value, currency_value,
    default_qos_value, heartbeat_value, hundredths_value, level_value, limit_value, models_value,
    names_value, nodes_value, period_value, period_us_value, placement_value, policy_value,
    price_value, size_value, switch_value, ties_value, time_value;
