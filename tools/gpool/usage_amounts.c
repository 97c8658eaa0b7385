#include "tools/gpool/usage_amounts.h"

#include <string.h>

#include "base/clock.h"
#include "proto/model/cost.h"

bool usage_row_is_borrowed(const UsageRow *row)
{
    return *row->user_site && strcmp(row->user_site, row->site) != 0;
}

void usage_amounts_add_loan(struct usage_amounts *sum, const UsageRow *row, const Receipt *receipt,
                            int64_t from_us, int64_t until_us)
{
    const JobRecord *attempt = row->record;
    int64_t whole_us = attempt_ran_us(attempt, NEVER_US);
    double span_us = (double)(until_us - from_us);

    if (usage_row_is_borrowed(row))
        sum->borrowed_gpu_hours += span_us / (double)HOUR_US * (double)attempt->n_gpu_uuids;
    if (!receipt)
        return;
    sum->receipts += attempt_elapsed_us(attempt, until_us) == whole_us;
    sum->signed_gpu_hours += (double)receipt->ran_us / (double)HOUR_US * receipt->gpus *
                             (whole_us > 0 ? span_us / (double)whole_us : 1);
}

void usage_amounts_add(struct usage_amounts *sum, const JobRecord *attempt, int64_t from_us,
                       int64_t until_us)
{
    double hours = (double)(until_us - from_us) / (double)HOUR_US,
           gpu_hours = hours * (double)attempt->n_gpu_uuids;

    sum->gpu_hours += gpu_hours;
    sum->core_hours += hours * attempt->cpus;
    sum->cost += cost_until(attempt, until_us) - cost_until(attempt, from_us);
    if (attempt->usage && attempt->usage->mean_gpu_percent >= 0) {
        sum->sampled_gpu_hours += gpu_hours;
        sum->busy_gpu_hours += gpu_hours * (double)attempt->usage->mean_gpu_percent / 100;
    }
}

void usage_amounts_to_json(json_t *out, const struct usage_amounts *sum, const char *currency)
{
    json_set(out, "gpu_hours", json_real(sum->gpu_hours));
    json_set(out, "busy_gpu_hours",
             sum->sampled_gpu_hours > 0 ? json_real(sum->busy_gpu_hours) : json_null());
    json_set(out, "sampled_gpu_hours", json_real(sum->sampled_gpu_hours));
    json_set(out, "borrowed_gpu_hours", json_real(sum->borrowed_gpu_hours));
    json_set(out, "signed_gpu_hours", json_real(sum->signed_gpu_hours));
    json_set(out, "receipts", json_integer((json_int_t)sum->receipts));
    json_set(out, "core_hours", json_real(sum->core_hours));
    json_set(out, "cost", json_of_money(sum->cost));
    json_set(out, "currency", json_text_or_null(currency));
}
