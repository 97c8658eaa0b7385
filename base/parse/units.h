/* Counts, sizes and durations as people type and read them. Slurm's forms keep Slurm's meaning. */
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
/* From -most to most. */
bool parse_signed(const char *text, int32_t most, int32_t *out, struct error *error);
/* 512 (MiB), 1500K, 1.5G, 4GB, 1TiB; rounded up to a MiB. */
bool parse_size_mib(const char *text, uint64_t *mib, struct error *error);
/* 5 (minutes), 5:30, 1:02:03, 1-2, 1-2:03:04, 90s, 2h30m; 0 stands for "unlimited". */
bool parse_duration_s(const char *text, uint32_t *seconds, struct error *error);

struct short_text format_size(uint64_t mib);
/* 512 B, 1.5 KiB, 20.0 GiB. */
struct short_text format_bytes(uint64_t bytes);
/* [D-]HH:MM:SS, or M:SS under an hour. */
struct short_text format_duration(uint64_t seconds);
/* "" for one, "s" otherwise. */
const char *plural(uint64_t count);
