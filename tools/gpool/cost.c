/* gpool cost: asks the broker what a job with these options would cost. */
#include "base/clock.h"
#include "base/log.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/jobspec/sites.h"
#include "tools/jobspec/spec.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

struct cost_range {
    int64_t least, most;
};

static struct cost_range cost_of(const Quote *quote, uint32_t seconds)
{
    return (struct cost_range){money_for(quote->least_per_hour, seconds * SECOND_US),
                               money_for(quote->most_per_hour, seconds * SECOND_US)};
}

/* Returns why the job would be refused at the site, or "". */
static const char *refusal_at(const SiteQuote *at)
{
    return at->quote ? at->quote->warning : at->refusal;
}

static json_t *json_of_cost(const Quote *quote, uint32_t seconds)
{
    struct cost_range all = cost_of(quote, seconds);
    json_t *sites = json_array();

    for (size_t i = 0; i < quote->n_sites; i++) {
        const Quote *there = quote->sites[i]->quote;

        json_array_append_new(
            sites,
            json_pack("{sosososo}", "site", json_text_or_null(quote->sites[i]->site), "least_cost",
                      there ? json_of_money(cost_of(there, seconds).least) : json_null(),
                      "most_cost",
                      there ? json_of_money(cost_of(there, seconds).most) : json_null(), "refusal",
                      json_text_or_null(refusal_at(quote->sites[i]))));
    }
    return json_pack("{sososososo}", "cost", json_of_money(all.most), "currency",
                     json_text_or_null(quote->currency), "least_cost", json_of_money(all.least),
                     "most_cost", json_of_money(all.most), "sites", sites);
}

static struct money_text cost_label(const Quote *quote, uint32_t seconds)
{
    struct cost_range cost = cost_of(quote, seconds);

    return money_range_label(cost.least, cost.most, quote->currency);
}

static void print_by_site(const Quote *quote, uint32_t seconds)
{
    struct table table;

    table_start(&table, "SITE >COST NOTE");
    for (size_t i = 0; i < quote->n_sites; i++) {
        const SiteQuote *at = quote->sites[i];

        table_text(&table, at->site);
        table_text(&table, at->quote ? cost_label(at->quote, seconds).text : "-");
        table_text(&table, refusal_at(at));
    }
    table_print(&table);
}

static const Message *ask_quote(struct context *context, JobSpec *spec)
{
    Message request = *MESSAGE_OF(ASK_QUOTE, ask_quote, spec->resources);

    if (!context_client(context))
        return NULL;
    job_sites_resolve(&context->arena, &context->client, spec);
    request.quote_sites = spec->sites;
    request.n_quote_sites = spec->n_sites;
    return context_ask(context, &request, MESSAGE__BODY_QUOTE);
}

int command_cost(struct context *context, int argc, char **argv)
{
    enum {
        ELAPSED,
        TIME,
        JSON,
        FIRST_SHARED
    };
    static const enum job_option shared[] = {OPTION_CPUS,      OPTION_GPUS, OPTION_GRES,
                                             OPTION_GPU_MEM,   OPTION_MEM,  OPTION_PARTITION,
                                             OPTION_MAX_PRICE, OPTION_QOS,  OPTION_SITE};
    struct flag flags[FIRST_SHARED + ARRAY_LEN(shared)] = {
        [ELAPSED] = {"elapsed", 0, "TIME",
                     "how long the job runs, like 2h30m or 3-00:00:03 (default: 1h)"},
        [TIME] = {"time", 't', "TIME", "the same as --elapsed"},
        [JSON] = JSON_FLAG};
    const struct usage usage = {
        "gpool cost",
        "[OPTIONS]",
        "Say what a job would cost: its hours x its GPUs x the partition's price. A job that "
        "takes\n"
        "more than its GPUs' share of the cores also pays for the GPUs that it leaves unusable.\n"
        "The result is a range if the job could run at several prices. If --site allows several\n"
        "sites, there is a line for each.",
        "gpool cost --partition L40 --cpus 64 --gpus 0 --elapsed 3-00:00:03",
        flags,
        ARRAY_LEN(flags)};
    const char *values[ARRAY_LEN(flags)] = {0}, *options[JOB_OPTION_COUNT] = {0};
    uint32_t seconds = HOUR_US / SECOND_US;

    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        flags[FIRST_SHARED + i] = job_flags[shared[i]];
    flags_parse(&usage, argc, argv, values, 0, 0);
    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        options[shared[i]] = values[FIRST_SHARED + i];
    for (int flag = ELAPSED; flag <= TIME; flag++)
        if (values[flag] && !parse_duration_s(values[flag], &seconds, &context->error))
            usage_bad_value(&usage, flag, &context->error);

    JobSpec *spec =
        job_spec_default_site(options, &context->error)
            ? job_spec_from_options(&context->arena, options, (char *[]){"job"}, 1, &context->error)
            : NULL;

    if (!spec)
        usage_error(&usage, "%s", context->error.text);
    if (values[ELAPSED] || values[TIME])
        spec->resources->time_limit_s = seconds;

    const Message *reply = ask_quote(context, spec);

    if (!reply)
        return context_fail(context);
    /* The table has each site's own warning. */
    if (*reply->quote->warning && (values[JSON] || reply->quote->n_sites <= 1))
        log_line("warning: as the grid is now, %s", reply->quote->warning);
    if (values[JSON])
        json_print(json_of_cost(reply->quote, seconds));
    else if (reply->quote->n_sites > 1)
        print_by_site(reply->quote, seconds);
    else
        print_text_line(cost_label(reply->quote, seconds).text);
    return EXIT_SUCCESS;
}
