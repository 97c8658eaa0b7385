/* Writes the values of the rules file without rounding, as values.c reads them. */
#pragma once

#include "base/arena.h"

typedef const char *value_writer(struct arena *arena, const void *field);

value_writer write_backfill, write_count, write_default_qos, write_hundredths, write_limit,
    write_list, write_period, write_period_us, write_placement, write_policy, write_price,
    write_size, write_switch, write_text, write_ties;
