/* The terms on which a site lends. The broker places by them, and the lender's workers check them.
 */
#pragma once

#include "base/parse/weekly_hours.h"
#include "proto/job.pb-c.h"

enum {
    LOAN_MOST_CLOCK_CHANGES = 256
};

bool loan_validate(const Loan *loan, struct error *error);
/* How far the lender's clocks are ahead of UTC at that time. */
int32_t loan_utc_offset_s(const Loan *loan, int64_t now_us);
struct opening loan_opening(const Loan *loan, int64_t now_us);

/* These take bare names, or full ones. */
bool loan_covers_node(const Loan *loan, const char *node);
bool loan_covers_user(const Loan *loan, const char *user);

/* Whether a job may start now: one that cannot be preempted must end before the closing time. */
bool loan_has_time(struct opening opening, bool preemptible, uint32_t limit_s, int64_t now_us);
