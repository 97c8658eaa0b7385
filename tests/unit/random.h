/* A seeded generator, so that a failing property test replays exactly. */
#pragma once

#include <stdint.h>

/* Returns a number from 0 to bound - 1, and advances the state. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * bound >> 32);
}
