#include "proto/model/cost.h"

#include "base/clock.h"
#include "proto/model/inventory.h"

int64_t attempt_elapsed_us(const JobRecord *attempt, int64_t time_us)
{
    return time_us - attempt->started_us;
}

static int64_t ran_until_us(const JobRecord *attempt, int64_t until_us)
{
    uint32_t limit_s = attempt->terms ? attempt->terms->time_limit_s : 0;
    int64_t whole_us =
        attempt->ended_us ? attempt_elapsed_us(attempt, attempt->ended_us) : NEVER_US;

    if (attempt->is_measured)
        whole_us = MIN(attempt->ran_us, limit_s ? limit_s * SECOND_US : NEVER_US);
    return attempt->started_us ? MAX(MIN(attempt_elapsed_us(attempt, until_us), whole_us), 0) : 0;
}

int64_t attempt_ran_us(const JobRecord *attempt, int64_t now_us)
{
    return ran_until_us(attempt, attempt->ended_us ? NEVER_US : now_us);
}

int64_t attempt_billable_us(const JobRecord *attempt, int64_t until_us)
{
    return attempt->free_of_charge ? 0 : ran_until_us(attempt, until_us);
}

uint32_t cost_gpu_equivalents(int64_t gpus, int64_t cpus, int64_t partition_gpus,
                              int64_t partition_cpus)
{
    int64_t by_cores = partition_cpus ? howmany(cpus * partition_gpus, partition_cpus) : 0;

    return (uint32_t)MIN(MAX(gpus, by_cores), NODE_MOST_CPUS);
}

int64_t cost_per_hour(const Terms *terms)
{
    return terms
               ? MIN(MAX(terms->price, 0), PRICE_MOST) * MIN(terms->gpu_equivalents, NODE_MOST_CPUS)
               : 0;
}

int64_t cost_until(const JobRecord *attempt, int64_t until_us)
{
    return money_for(cost_per_hour(attempt->terms), attempt_billable_us(attempt, until_us));
}
