/*
 * Each user's usage, for the fair-share policy. Usage is the weight of their running jobs
 * (request_weight) summed over seconds, and it decays with the half-life in the rules.
 */
#pragma once

#include "broker/core/model/job.h"

double usage_at(const struct rules *rules, const struct user *user, int64_t time_us);
/* Returns the usage in the user's record as it stands at a time, without what has run since. */
double usage_valued_at(const struct rules *rules, const struct user *user, int64_t time_us);
/* Brings the usage in the user's record up to the present. */
void usage_accrue(const struct rules *rules, struct user *user, int64_t now_us);
/* Takes this much of a running job's time out of its user's usage. */
void usage_give_back(const struct rules *rules, const struct job *job, int64_t span_us,
                     int64_t now_us);
/* Returns Slurm's factor 2^(-usage/share), for the user's fractions of all usage and all shares. */
double fair_share_factor(double usage, double share);
