/*
 * How long an attempt has run, and what it costs: hours x GPU equivalents x price. The broker, the
 * workers' receipts and `gpool admin audit` all use these functions, so their figures agree.
 */
#pragma once

#include "proto/job.pb-c.h"
#include "proto/model/money.h"

#define PRICE_MOST (1000000 * MONEY_UNIT)

/*
 * Returns the wall-clock time from the attempt's start to `time_us`, which is negative before the
 * start. It includes any time in which the job was staged or frozen.
 */
int64_t attempt_elapsed_us(const JobRecord *attempt, int64_t time_us);
/*
 * Returns how long the attempt has run: what its node measured, but no more than its time limit. A
 * record without a measurement counts from its start to its end. `now_us` bounds the result for an
 * attempt that has not ended, and may be NEVER_US.
 */
int64_t attempt_ran_us(const JobRecord *attempt, int64_t now_us);
/*
 * Returns the time that is charged for, up to `until_us`, or 0 if the attempt is free of charge.
 * The time that it ran is taken to begin at its start, so that adjoining periods add up exactly.
 */
int64_t attempt_billable_us(const JobRecord *attempt, int64_t until_us);

/* Returns max(GPUs, ceil(cores x the partition's GPUs / the partition's cores)). */
uint32_t cost_gpu_equivalents(int64_t gpus, int64_t cpus, int64_t partition_gpus,
                              int64_t partition_cpus);
/* Returns 0 if `terms` is NULL. */
int64_t cost_per_hour(const Terms *terms);
/* Returns the cost of the attempt's billable time up to `until_us`. */
int64_t cost_until(const JobRecord *attempt, int64_t until_us);
