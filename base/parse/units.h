/*
 * Counts, sizes and durations as people type and read them. Slurm's forms keep Slurm's meaning.
 *
 * This is the main header of base/parse, which converts between values and the text that people
 * type: units, dates, weekly hours, names of resource limits, and command lines. This folder may
 * use base.
 */
#pragma once

#include "base/error.h"

#define MIB_BYTES (INT64_C(1) << 20)
#define SIZE_MAX_MIB (UINT64_C(1) << 40)
#define DURATION_MAX_S (UINT32_C(3650) * 24 * 3600)

struct short_text {
    char text[32];
};

bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                  struct error *error);
bool parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                 struct error *error);
/* Accepts a whole number from -most to most. */
bool parse_signed(const char *text, int32_t most, int32_t *out, struct error *error);
/* Accepts sizes like 512 (in MiB), 1500K, 1.5G, 4GB and 1TiB, and rounds up to a whole MiB. */
bool parse_size_mib(const char *text, uint64_t *mib, struct error *error);
/*
 * Accepts durations like 5 (in minutes), 5:30, 1:02:03, 1-2, 1-2:03:04, 90s and 2h30m. The word
 * "unlimited" gives 0.
 */
bool parse_duration_s(const char *text, uint32_t *seconds, struct error *error);

/* Formats a size like 512M or 1.5G, which parse_size_mib accepts. */
struct short_text format_size(uint64_t mib);
/* Formats a size like 512 B, 1.5 KiB or 20.0 GiB. */
struct short_text format_bytes(uint64_t bytes);
/* Formats a duration as M:SS, H:MM:SS or D-HH:MM:SS. */
struct short_text format_duration(uint64_t seconds);
/* Returns "" for a count of one, and "s" otherwise. */
const char *plural(uint64_t count);
