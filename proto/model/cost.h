/* What an attempt costs: hours x GPU equivalents x price. The broker and its auditors share this.
 */
#pragma once

#include "proto/job.pb-c.h"
#include "proto/model/money.h"

#define PURPOSE_LEDGER "gpool books"
#define PRICE_MOST (1000000 * MONEY_UNIT)

/* max(GPUs, ceil(cores x the partition's GPUs / its cores)) */
uint32_t cost_gpu_equivalents(int64_t gpus, int64_t cpus, int64_t partition_gpus,
                              int64_t partition_cpus);
int64_t cost_per_hour(const Terms *terms);
/*
 * The time that an attempt is billed for, up to a moment: what its node measured, and no more than
 * its limit. It counts from the attempt's start, so the amounts of adjoining periods add up
 * exactly. A record of release 0.1.0 has no measure, and counts from its start to its end.
 */
int64_t cost_time_us(const JobRecord *attempt, int64_t until_us);
/* What that time costs. */
int64_t cost_until(const JobRecord *attempt, int64_t until_us);
