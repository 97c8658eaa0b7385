/*
 * The terms on which one site lends its nodes to another. The broker follows them when it places
 * jobs, and the lender's workers check them again.
 */
#pragma once

#include "base/parse/weekly_hours.h"
#include "proto/job.pb-c.h"

enum {
    LOAN_MOST_CLOCK_CHANGES = 256
};

bool loan_validate(const Loan *loan, struct error *error);
/* Returns how far the lender's local time is ahead of UTC at that moment. */
int32_t loan_utc_offset_s(const Loan *loan, int64_t now_us);
/* Returns whether the loan's hours include that moment, and when that next changes. */
struct opening loan_opening(const Loan *loan, int64_t now_us);

/* These accept a name with or without its @SITE suffix. */
bool loan_covers_node(const Loan *loan, const char *node);
bool loan_covers_user(const Loan *loan, const char *user);

/*
 * Returns whether the loan's hours let a job start now. A job that cannot be preempted must have a
 * time limit that ends before the hours do.
 */
bool loan_has_time(struct opening opening, bool preemptible, uint32_t limit_s, int64_t now_us);
