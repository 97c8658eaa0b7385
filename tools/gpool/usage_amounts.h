/* The hours and the cost that `gpool usage` adds up for one row of its report. */
#pragma once

#include "tools/print/json.h"

struct usage_amounts {
    double gpu_hours, core_hours;
    double sampled_gpu_hours;  /* the GPU-hours of attempts whose utilization was measured */
    double busy_gpu_hours;     /* those hours, weighted by that utilization */
    double borrowed_gpu_hours; /* the GPU-hours that ran at another site than the user's */
    double signed_gpu_hours;   /* the GPU-hours that valid receipts confirm */
    uint64_t receipts;
    int64_t cost;
};

/* Whether the attempt ran at another site than its user's. */
bool usage_row_is_borrowed(const UsageRow *row);
/* Adds the hours and the cost of the part of an attempt that lies between the two times. */
void usage_amounts_add(struct usage_amounts *sum, const JobRecord *attempt, int64_t from_us,
                       int64_t until_us);
/*
 * Adds the borrowed and signed hours of the same part. `receipt` may be NULL. A receipt covers a
 * whole attempt, so the part gets its share of the hours, and only the last part counts the
 * receipt.
 */
void usage_amounts_add_loan(struct usage_amounts *sum, const UsageRow *row, const Receipt *receipt,
                            int64_t from_us, int64_t until_us);
void usage_amounts_to_json(json_t *out, const struct usage_amounts *sum, const char *currency);
