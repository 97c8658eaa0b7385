#pragma once

#include "base/alloc.h"
#include <stdint.h>

/* A turn sorts by these numbers in order. */
enum {
    SORT_CLASS, /* from an operator's priority, and patience */
    SORT_RANK,
    SORT_SINCE,
    SORT_JOB,
    SORT_KEY_PARTS
};

struct sort_key {
    int64_t numbers[SORT_KEY_PARTS];
};

static inline int sort_key_compare(const struct sort_key *a, const struct sort_key *b)
{
    int i = 0;

    while (i < SORT_KEY_PARTS - 1 && a->numbers[i] == b->numbers[i])
        i++;
    return COMPARE(a->numbers[i], b->numbers[i]);
}
