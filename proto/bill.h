/* What an attempt costs: hours x GPU equivalents x price. The broker and its auditors share this.
 */
#pragma once

#include "base/money.h"
#include "proto/job.pb-c.h"

#define PURPOSE_BOOKS "gpool books"
#define PRICE_MOST (1000000 * MONEY_UNIT)

/* max(GPUs, ceil(cores x the partition's GPUs / its cores)) */
uint32_t bill_gpu_equivalents(int64_t gpus, int64_t cpus, int64_t partition_gpus,
                              int64_t partition_cpus);
int64_t bill_per_hour(const Terms *terms);
/* From its start until a time, or its end if that is sooner. Periods that adjoin so add up exactly.
 */
int64_t bill_until(const JobRecord *attempt, int64_t until_us);
