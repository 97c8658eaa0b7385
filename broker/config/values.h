/*
 * Parsers for the kinds of value in the rules file. Each writes to a field of the type it expects.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct value {
    struct arena *arena;
    const char *text;
    void *field;
};

typedef bool value_reader(struct value value, struct error *error);

/*
 * A "period" is a duration or a word such as "never", which gives 0. A "time" must be above 0. For
 * read_policy and read_placement, the field is the whole struct rules.
 */
value_reader read_backfill, read_command, read_count, read_currency, read_heartbeat,
    read_hundredths, read_level, read_limit, read_models, read_names, read_nodes, read_period,
    read_period_us, read_placement, read_policy, read_price, read_size, read_switch, read_text,
    read_ties, read_time;
