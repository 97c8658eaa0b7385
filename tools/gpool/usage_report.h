/*
 * The report of `gpool usage`. It reads attempts from the broker, splits each at the ends of the
 * periods asked for, and prints their sums or lists them one by one.
 */
#pragma once

#include "base/parse/dates.h"
#include "base/tree.h"
#include "tools/client/receipts.h"
#include "tools/print/record_writer.h"
#include "tools/submit/context.h"

/* What --by can group the attempts by. */
enum dimension {
    BY_DAY = PERIOD_DAY,
    BY_WEEK = PERIOD_WEEK,
    BY_MONTH = PERIOD_MONTH,
    BY_USER,
    BY_GROUP,
    BY_ACCOUNT,
    BY_PARTITION,
    BY_QOS,
    BY_SITE,
    BY_NODE,
    BY_LENDER,
    BY_BORROWER,
    BY_JOB
};
enum {
    MOST_DIMENSIONS = 4
};

struct usage_report {
    struct arena *arena;
    UsageQuery query;
    const char *account, *partition; /* filters that the query cannot express, or NULL */
    const char *currency;
    enum dimension dimensions[MOST_DIMENSIONS];
    size_t dimension_count;
    enum record_writer_form form;
    struct tree lines; /* the sums, ordered by their keys */
    struct record_writer writer;
    bool is_of_loans; /* it leaves out attempts that ran at their user's own site */
    struct receipts *receipts;
    const Receipt *receipt;     /* the current attempt's receipt if that is valid, or NULL */
    struct usage_report *loans; /* a second table that gets the same attempts, or NULL */
};

/* Parses the value of --by. */
bool usage_report_parse_dimensions(const char *text, struct usage_report *report,
                                   struct error *error);
/* With `adds_loans`, a table of what sites lent each other follows, if they lent anything. */
bool usage_report_print(struct context *context, struct usage_report *report, bool adds_loans);
