/* Queue policies. Each orders one user's jobs by a key, and says where a job stands among
 * everyone's. */
#pragma once

#include "broker/core/queue/queue.h"

struct policy {
    const char *name;
    const char *order; /* in words, to follow "The queue is ordered by" */
    /* Fixed when the job first waits. NULL leaves a user's jobs as they were submitted. */
    int64_t (*key)(struct queue *queue, const struct job *job);
    /* Sets the numbers from TURN_RANK on. Of one user's jobs, a later one never gets an earlier
     * turn. */
    void (*turn)(const struct queue *queue, const struct job *job, struct sort_key *turn);
    bool is_ordinal;    /* so patience applies, and --nice acts through the ordinal */
    bool follows_usage; /* so the order changes with time */
};

/* NULL if there is none. */
const struct policy *policy_named(const char *name);
/* As a list for people. */
const char *policy_names(void);

/* Brings the user's decayed usage up to the time. */
void usage_accrue(const struct rules *rules, struct user *user, int64_t now_us);
/* Takes this much of a running job's time out of its user's usage. */
void usage_give_back(const struct rules *rules, const struct job *job, int64_t span_us,
                     int64_t now_us);
double usage_at(const struct rules *rules, const struct user *user, int64_t time_us);
/* 2^(-U/S), for fractions of all usage and of all shares. */
double fair_share_factor(double usage, double share);
