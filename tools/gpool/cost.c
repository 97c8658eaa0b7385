/* gpool cost: asks the broker what a job with these options would cost. */
#include "base/clock.h"
#include "base/log.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/jobspec/sites.h"
#include "tools/jobspec/spec.h"
#include "tools/print/json.h"

static void print_cost(const Quote *quote, uint32_t seconds, bool as_json)
{
    int64_t least = money_for(quote->least_per_hour, seconds * SECOND_US);
    int64_t most = money_for(quote->most_per_hour, seconds * SECOND_US);

    if (as_json)
        json_print(json_pack("{sosososo}", "cost", json_of_money(most), "currency",
                             json_text_or_null(quote->currency), "least_cost", json_of_money(least),
                             "most_cost", json_of_money(most)));
    else
        print_text_line(money_range_label(least, most, quote->currency).text);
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
        "The result is a range if the job could run at several prices.",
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

    const Message *reply = ask_quote(context, spec);

    if (!reply)
        return context_fail(context);
    if (*reply->quote->warning)
        log_line("warning: as the grid is now, %s", reply->quote->warning);
    print_cost(reply->quote, seconds, values[JSON]);
    return EXIT_SUCCESS;
}
