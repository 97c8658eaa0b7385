/*
 * Queue policies. To add one, write its functions in policy.c and give it a row in the table there.
 */
#pragma once

#include "base/clock.h"
#include "broker/core/queue/queue.h"

struct policy {
    const char *name;
    const char *order; /* words to follow "The queue is ordered by" */
    /*
     * Returns the number that orders one user's jobs, after priority and nice value. It is called
     * once, when a job first waits. If it is NULL, the jobs stay in the order of submission.
     */
    int64_t (*key)(struct queue *queue, const struct job *job);
    /*
     * Sets SORT_RANK and SORT_SINCE, which place a job among all users' jobs. Within a subqueue, a
     * later job must never get a lower sort key.
     */
    void (*set_sort_key)(const struct queue *queue, const struct job *job,
                         struct sort_key *sort_key);
    bool is_ordinal;    /* patience applies, and --nice acts by changing ordinals */
    bool follows_usage; /* the order changes with time, so it is worked out again every minute */
    bool uses_levels;   /* the order follows QoS levels, which differ by site; see struct levels */
};

/* All jobs age at one rate, so a QoS level amounts to a head start, and the key never changes. */
static inline int64_t policy_level_key(const struct rules *rules, int64_t submitted_us,
                                       uint32_t level)
{
    return submitted_us - (int64_t)level * rules->ageing_s * SECOND_US;
}

/* Ignores case, and returns NULL if no policy has that name. */
const struct policy *policy_named(const char *name);
/* Returns the names as a list for a message, in a static buffer. */
const char *policy_names(void);
