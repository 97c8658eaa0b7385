#include "proto/bill.h"

#include "proto/inventory.h"

uint32_t bill_gpu_equivalents(int64_t gpus, int64_t cpus, int64_t partition_gpus,
                              int64_t partition_cpus)
{
    int64_t by_cores = partition_cpus ? howmany(cpus * partition_gpus, partition_cpus) : 0;

    return (uint32_t)MIN(MAX(gpus, by_cores), NODE_MOST_CPUS);
}

int64_t bill_per_hour(const Terms *terms)
{
    return terms
               ? MIN(MAX(terms->price, 0), PRICE_MOST) * MIN(terms->gpu_equivalents, NODE_MOST_CPUS)
               : 0;
}

int64_t bill_until(const JobRecord *attempt, int64_t until_us)
{
    if (attempt->free_of_charge)
        return 0;
    return money_for(bill_per_hour(attempt->terms),
                     (attempt->ended_us ? MIN(until_us, attempt->ended_us) : until_us) -
                         attempt->started_us);
}
