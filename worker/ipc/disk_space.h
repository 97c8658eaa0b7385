/* Tests of whether the disk that holds jobs' private copies is full, or short of space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the disk of this path has too few bytes or inodes left for a job to create files. */
bool scratch_is_full(const char *path);
/*
 * Whether copies should be removed from the disk of this path. That is so if `needed_bytes` more
 * would cut into the disk's reserve. It is also so if they would leave it over four fifths full,
 * with less free than the `kept_bytes` that the copies of ended jobs take.
 */
bool scratch_is_short(const char *path, uint64_t kept_bytes, uint64_t needed_bytes);
