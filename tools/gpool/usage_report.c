#include "tools/gpool/usage_report.h"

#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "proto/model/cost.h"
#include "proto/model/gpu_model.h"
#include "proto/model/names.h"
#include "tools/gpool/usage_amounts.h"

static const char *const dimension_names[] = {"day",     "week",      "month", "user", "group",
                                              "account", "partition", "qos",   "site", "node",
                                              "lender",  "borrower",  "job"};

#define AMOUNT_COLUMNS ">gpu_hours >busy_gpu_hours >cost currency"

struct line {
    const char *keys[MOST_DIMENSIONS];
    uint64_t jobs, last_job_id;
    struct usage_amounts amounts;
    struct tree_node in_report;
};

static const Terms *terms_of(const UsageRow *row)
{
    static const Terms none = TERMS__INIT;

    return row->record->terms ? row->record->terms : &none;
}

/* If the rules define no partitions, each GPU model is one. */
static const char *partition_of(const UsageRow *row)
{
    return *terms_of(row)->partition ? terms_of(row)->partition : row->record->gpu_model;
}

static json_t *moment_value(const struct usage_report *report, int64_t moment_us)
{
    return report->form == RECORD_WRITER_JSON || !moment_us
               ? json_of_time(moment_us)
               : json_string(format_moment(moment_us).text);
}

static void list_attempt(struct usage_report *report, const UsageRow *row, int64_t from_us,
                         int64_t until_us)
{
    const JobRecord *attempt = row->record;
    struct usage_amounts sum = {0};
    json_t *out = json_object();

    usage_amounts_add(&sum, attempt, from_us, until_us);
    usage_amounts_add_loan(&sum, row, report->receipt, from_us, until_us);
    json_set(out, "job", json_count_or_null(row->job_id));
    json_set(out, "former_grid", json_boolean(row->is_imported));
    json_set(out, "attempt", json_integer(attempt->attempts));
    json_set(out, "name", json_text_or_null(row->name));
    json_set(out, "user", json_text_or_null(row->user));
    json_set(out, "user_site", json_text_or_null(row->user_site));
    json_set(out, "account", json_text_or_null(terms_of(row)->account));
    json_set(out, "partition", json_text_or_null(partition_of(row)));
    json_set(out, "qos", json_text_or_null(terms_of(row)->qos));
    json_set(out, "site", json_text_or_null(row->site));
    json_set(out, "node", json_text_or_null(row->node));
    json_set(out, "state", json_string(job_state_name(attempt->state)));
    json_set(out, "submitted_at", moment_value(report, row->submitted_us));
    json_set(out, "started_at", moment_value(report, attempt->started_us));
    json_set(out, "ended_at", moment_value(report, attempt->ended_us));
    json_set(out, "elapsed_s", json_real((double)(until_us - from_us) / (double)SECOND_US));
    json_set(out, "time_limit_s", json_count_or_null(terms_of(row)->time_limit_s));
    json_set(out, "gpus", json_integer((json_int_t)attempt->n_gpu_uuids));
    json_set(out, "gpu_model", json_text_or_null(attempt->gpu_model));
    json_set(out, "cpus", json_integer(attempt->cpus));
    json_set(out, "mem_mib", json_count_or_null(attempt->mem_mib));
    json_set(out, "gpu_equivalents", json_integer(terms_of(row)->gpu_equivalents));
    json_set(out, "price", json_of_money(terms_of(row)->price));
    usage_amounts_to_json(out, &sum, report->currency);
    record_writer_add(&report->writer, out);
}

static int lines_by_keys(const struct tree_node *a, const struct tree_node *b)
{
    const struct line *x = CONTAINER_OF(a, struct line, in_report),
                      *y = CONTAINER_OF(b, struct line, in_report);
    int order = 0;

    for (size_t i = 0; !order && i < MOST_DIMENSIONS && x->keys[i]; i++)
        order = strcmp(x->keys[i], y->keys[i]);
    return order;
}

static struct line *find_or_add_line(struct usage_report *report, const struct line *probe)
{
    struct tree_node *found = tree_seek(&report->lines, &probe->in_report, lines_by_keys);

    if (found && lines_by_keys(found, &probe->in_report) == 0)
        return CONTAINER_OF(found, struct line, in_report);

    struct line *line = arena_copy(report->arena, probe, sizeof(*probe));

    for (size_t i = 0; i < report->dimension_count; i++)
        line->keys[i] = arena_strdup(report->arena, probe->keys[i]);
    tree_insert(&report->lines, &line->in_report, lines_by_keys);
    return line;
}

/*
 * Adds the attempt to its line, up to `until_us` or the end of the current period if that is
 * sooner. Returns the time that it reached.
 */
static int64_t sum_attempt(struct usage_report *report, const UsageRow *row, int64_t from_us,
                           int64_t until_us)
{
    const char *const keys[] = {[BY_USER] = row->user,
                                [BY_GROUP] = terms_of(row)->account,
                                [BY_ACCOUNT] = terms_of(row)->account,
                                [BY_PARTITION] = partition_of(row),
                                [BY_QOS] = terms_of(row)->qos,
                                [BY_SITE] = row->site,
                                [BY_NODE] = row->node,
                                [BY_LENDER] = row->site,
                                [BY_BORROWER] = row->user_site};
    struct period periods[MOST_DIMENSIONS];
    struct line probe = {0};

    for (size_t i = 0; i < report->dimension_count; i++) {
        probe.keys[i] = keys[report->dimensions[i]];
        if (probe.keys[i])
            continue;
        periods[i] = period_around((enum period_unit)report->dimensions[i], from_us);
        probe.keys[i] = periods[i].name.text;
        until_us = MIN(until_us, periods[i].end_us);
    }

    struct line *line = find_or_add_line(report, &probe);

    line->jobs += line->last_job_id != row->job_id;
    line->last_job_id = row->job_id;
    usage_amounts_add(&line->amounts, row->record, from_us, until_us);
    usage_amounts_add_loan(&line->amounts, row, report->receipt, from_us, until_us);
    return until_us;
}

static void add_attempt(void *context, const UsageRow *row, const UsagePage *page)
{
    struct usage_report *report = context;
    int64_t from_us = MAX(row->record->started_us, report->query.since_us);
    int64_t until_us = MIN(row->record->started_us + attempt_ran_us(row->record, page->now_us),
                           report->query.until_us ? report->query.until_us : NEVER_US);

    if (!report->currency)
        report->currency = arena_strdup(report->arena, page->currency);
    if (report->loans)
        add_attempt(report->loans, row, page);
    if (until_us < from_us || (report->is_of_loans && !usage_row_is_borrowed(row)) ||
        (report->account && strcasecmp(report->account, terms_of(row)->account) != 0) ||
        (report->partition &&
         !(*terms_of(row)->partition ? list_has(report->partition, partition_of(row))
                                     : gpu_model_matches(report->partition, partition_of(row)))))
        return;
    report->receipt = report->is_of_loans || report->form == RECORD_WRITER_JSON
                          ? receipts_check(report->receipts, row, page)
                          : NULL;
    if (report->dimensions[0] == BY_JOB) {
        list_attempt(report, row, from_us, until_us);
        return;
    }
    do
        from_us = sum_attempt(report, row, from_us, until_us);
    while (from_us < until_us);
}

static void list_sums(struct usage_report *report)
{
    TREE_EACH (line, &report->lines, struct line, in_report) {
        json_t *out = json_object();

        for (size_t i = 0; i < report->dimension_count; i++)
            json_set(out, dimension_names[report->dimensions[i]], json_text_or_null(line->keys[i]));
        json_set(out, "jobs", json_integer((json_int_t)line->jobs));
        usage_amounts_to_json(out, &line->amounts, report->currency);
        record_writer_add(&report->writer, out);
    }
}

static const char *columns_of(const struct usage_report *report)
{
    const char *keys = "";

    if (report->dimensions[0] == BY_JOB)
        return report->form == RECORD_WRITER_TABLE
                   ? ">job name user partition state started_at " AMOUNT_COLUMNS
                   : ">job >attempt name user account partition qos site node state submitted_at "
                     "started_at ended_at >elapsed_s >time_limit_s >gpus gpu_model >cpus >mem_mib "
                     ">gpu_equivalents >price " AMOUNT_COLUMNS;
    for (size_t i = 0; i < report->dimension_count; i++)
        keys = arena_printf(report->arena, "%s%s ", keys, dimension_names[report->dimensions[i]]);
    return arena_printf(
        report->arena,
        report->is_of_loans
            ? "%s>jobs >core_hours >gpu_hours >receipts >signed_gpu_hours >cost currency"
            : "%s>jobs >core_hours " AMOUNT_COLUMNS,
        keys);
}

bool usage_report_parse_dimensions(const char *text, struct usage_report *report,
                                   struct error *error)
{
    bool by_job = false;

    for (struct list_item item; list_next(&text, &item);) {
        size_t found = 0;

        while (found < ARRAY_LEN(dimension_names) && !list_item_is(item, dimension_names[found]))
            found++;
        if (found == ARRAY_LEN(dimension_names))
            return FAIL(error,
                        "'%.*s' is not available; write user, group, partition, qos, site, node, "
                        "lender, borrower, day, week, month or job",
                        (int)item.len, item.text);
        if (report->dimension_count == MOST_DIMENSIONS)
            return FAIL(error, "list at most %d things to sum by", MOST_DIMENSIONS);
        by_job |= found == BY_JOB;
        report->is_of_loans |= found == BY_LENDER || found == BY_BORROWER;
        report->dimensions[report->dimension_count++] = (enum dimension)found;
    }
    return report->dimension_count == 1 || (report->dimension_count && !by_job) ||
           FAIL(error, "write a list like user,month; or job alone");
}

bool usage_report_print(struct context *context, struct usage_report *report, bool adds_loans)
{
    struct client *client = context_client(context);
    struct receipts receipts = {&context->arena,
                                client ? client_list_sites(client, &context->arena, &context->error)
                                       : NULL};
    struct usage_report loans;

    if (!receipts.sites)
        return false;
    report->receipts = &receipts;
    if (report->account)
        report->account =
            names_typed_to_local(&context->arena, client_home(client), report->account);
    loans = *report;
    loans.dimension_count = 0;
    report->loans =
        adds_loans && usage_report_parse_dimensions("lender,borrower", &loans, &context->error)
            ? &loans
            : NULL;
    record_writer_start(&report->writer, report->form, columns_of(report));

    bool read = client_each_attempt(client, report->query, add_attempt, report, &context->error);

    if (read)
        list_sums(report);
    record_writer_finish(&report->writer);
    if (read && tree_size(&loans.lines)) {
        putchar('\n');
        record_writer_start(&loans.writer, loans.form, columns_of(&loans));
        list_sums(&loans);
        record_writer_finish(&loans.writer);
    }
    report->loans = NULL;
    report->receipts = NULL;
    VEC_FREE(receipts.signers);
    return read;
}
