/* gpool usage: turns the options into a report (usage_report.h). */
#include "tools/gpool/commands.h"
#include "tools/gpool/usage_report.h"
#include "tools/submit/arguments.h"

int command_usage(struct context *context, int argc, char **argv)
{
    enum {
        BY,
        USER,
        GROUP,
        ACCOUNT,
        PARTITION,
        SITE,
        SINCE,
        UNTIL,
        CSV,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [BY] = {"by", 0, "LIST", "what to sum by, like user,month; or job, to list each attempt",
                true},
        [USER] = {"user", 'u', "NAME", "only this user's jobs"},
        [GROUP] = {"group", 0, "NAME", "only what this account paid for"},
        [ACCOUNT] = {"account", 'A', "NAME", "the same as --group"},
        [PARTITION] = {"partition", 'p', "NAME", "only jobs in this partition"},
        [SITE] = {"site", 0, "SITE", "only jobs on this site's nodes"},
        [SINCE] = {"since", 0, "DATE", "from this moment, like 2027-03-01 or now-7days"},
        [UNTIL] = {"until", 0, "DATE", "up to this moment; a date means its start"},
        [CSV] = {"csv", 0, NULL, "print CSV; without --by, a row for each attempt"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool usage",
        "[OPTIONS]",
        "Report GPU-hours, allocated and busy, and what they cost. The sums are by user, or --by "
        "up\n"
        "to four of: user, group, partition, qos, site, node, lender, borrower, day, week, month.\n"
        "You see your own jobs and your groups'; an operator sees the site's users everywhere, "
        "and\n"
        "everyone on its nodes. A job that spans several periods is split among them. Lent hours "
        "are\n"
        "shown beside those that the lenders' workers have signed receipts for.",
        "gpool usage --by group,month --since 2027-01-01",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    struct usage_report report = {&context->arena, USAGE_QUERY__INIT};

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[CSV] && values[JSON])
        usage_error(&usage, "give --csv or --json, not both");
    if (!usage_report_parse_dimensions(values[BY]    ? values[BY]
                                       : values[CSV] ? "job"
                                                     : "user",
                                       &report, &context->error))
        usage_bad_value(&usage, BY, &context->error);
    moment_flag_parse(&usage, values, SINCE, TENSE_PAST, &report.query.since_us);
    moment_flag_parse(&usage, values, UNTIL, TENSE_PAST, &report.query.until_us);
    if (values[UNTIL] && report.query.until_us <= report.query.since_us)
        usage_error(&usage, "--until must come after --since; a date means its start");
    report.query.user = (char *)values[USER];
    report.query.site = (char *)values[SITE];
    report.account = values[GROUP] ? values[GROUP] : values[ACCOUNT];
    report.partition = values[PARTITION];
    report.form = values[CSV]    ? RECORD_WRITER_CSV
                  : values[JSON] ? RECORD_WRITER_JSON
                                 : RECORD_WRITER_TABLE;

    return usage_report_print(context, &report, !values[BY] && report.form == RECORD_WRITER_TABLE)
               ? EXIT_SUCCESS
               : context_fail(context);
}
