/* When a disk that holds the copies of jobs counts as short of room, or as full. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a job could hardly create a file on the disk of this path. */
bool scratch_is_full(const char *path);
/*
 * Whether the disk lacks room for `needed_bytes` beside its reserve. Once it is four fifths full,
 * the copies of ended jobs, which have `kept_bytes`, may also take no more than they leave free.
 */
bool scratch_is_short(const char *path, uint64_t kept_bytes, uint64_t needed_bytes);
