/* A sort key gives a waiting job's place among all users' jobs. The lowest key comes first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"

/* Keys are compared by these numbers, in this order. */
enum {
    SORT_CLASS, /* an operator's priority, and then whether the job is overdue */
    SORT_RANK,  /* the measure of the policy in force */
    SORT_SINCE, /* the policy's way to break ties, which is mostly a time */
    SORT_JOB,   /* the job's id, which makes the order total */
    SORT_KEY_PARTS
};

struct sort_key {
    int64_t numbers[SORT_KEY_PARTS];
};

/*
 * A job has a QoS level at each of its sites. Under a policy that orders by level, it therefore has
 * several turns, and in each it may use only the sites where its level is in this range.
 */
struct levels {
    uint32_t least, below; /* `below` is 0 if there is no upper end */
};

static inline bool levels_include(struct levels levels, uint32_t level)
{
    return level >= levels.least && (!levels.below || level < levels.below);
}

static inline int sort_key_compare(const struct sort_key *a, const struct sort_key *b)
{
    int i = 0;

    while (i < SORT_KEY_PARTS - 1 && a->numbers[i] == b->numbers[i])
        i++;
    return COMPARE(a->numbers[i], b->numbers[i]);
}
