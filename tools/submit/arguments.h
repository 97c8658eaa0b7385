/* Parses the kinds of argument that several commands take. Each exits on wrong usage. */
#pragma once

#include "base/arena.h"
#include "base/parse/dates.h"
#include "base/parse/flags.h"
#include "proto/wire.pb-c.h"

/* Like flags_parse for exactly two operands, of which the second may be a negative number. */
struct operands parse_signed_operands(struct arena *arena, const struct usage *usage, int argc,
                                      char **argv, const char **values);
/* Parses values[index] as a date or time. It leaves `moment_us` alone if that flag is absent. */
void moment_flag_parse(const struct usage *usage, const char **values, int index, enum tense tense,
                       int64_t *moment_us);
/* Parses "12", or "12_3" for task 3 of array 12. */
JobRef job_ref_parse(const struct usage *usage, const char *text);
