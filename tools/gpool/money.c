/* gpool cost, gpool balance and gpool admin credit. */
#include <sodium.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/model/money.h"
#include "tools/jobspec/sites.h"
#include "tools/jobspec/spec.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/context.h"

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
    job_sites_settle(&context->arena, &context->client, spec);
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
        job_sites_read_variable(options, &context->error)
            ? job_options_spec(&context->arena, options, (char *[]){"job"}, 1, &context->error)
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

static json_t *json_of_balance(const Balance *balance, const char *currency)
{
    return json_pack("{sososososo}", "account", json_text_or_null(balance->account), "balance",
                     json_of_money(balance->amount), "running", json_of_money(balance->accruing),
                     "left", json_of_money(balance->amount - balance->accruing), "currency",
                     json_text_or_null(currency));
}

static void print_balances(const LedgerPage *page)
{
    struct table table;

    table_start(&table, "ACCOUNT >BALANCE >RUNNING >LEFT");
    for (size_t i = 0; i < page->n_balances; i++) {
        const Balance *balance = page->balances[i];

        table_cell(&table, "%s", balance->account);
        table_cell(&table, "%s", money_format(balance->amount).text);
        table_cell(&table, "%s", money_format(balance->accruing).text);
        table_cell(&table, "%s",
                   money_label(balance->amount - balance->accruing, page->currency).text);
    }
    table_print(&table);
}

int command_balance(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool balance",
        "[--json]",
        "Show the balance of your account and of your groups' accounts; an operator sees them "
        "all.\n"
        "A job is charged when it ends. RUNNING is what the running jobs have cost so far.",
        "gpool balance",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    LedgerQuery query = LEDGER_QUERY__INIT;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    const Message *reply =
        context_ask(context, MESSAGE_OF(READ_LEDGER, read_ledger, &query), MESSAGE__BODY_LEDGER);

    if (!reply)
        return context_fail(context);
    for (size_t i = 0; as_json && i < reply->ledger->n_balances; i++)
        json_print_item(i, json_of_balance(reply->ledger->balances[i], reply->ledger->currency));
    if (as_json)
        json_end_list(reply->ledger->n_balances);
    else
        print_balances(reply->ledger);
    return EXIT_SUCCESS;
}

int command_credit(struct context *context, int argc, char **argv)
{
    enum {
        NOTE,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [NOTE] = {"note", 0, "TEXT", "a remark to record in the ledger"}, [JSON] = JSON_FLAG};
    static const struct usage usage = {
        "gpool admin credit",
        "NAME AMOUNT [--note TEXT]",
        "Add money to a user's or group's account. An entry in the ledger is never changed, so to\n"
        "undo a mistake, credit a negative amount.",
        "gpool admin credit vision-lab 500 --note 'spring term'",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    char **words = parse_signed_operands(context, &usage, argc, argv, values).words;
    Credit credit = CREDIT__INIT;
    uint8_t nonce[HASH_BYTES];

    if (!money_parse(words[1], &credit.amount, &context->error))
        usage_error(&usage, "%s", context->error.text);
    randombytes_buf(nonce, sizeof(nonce));
    credit.account = words[0];
    credit.note = (char *)values[NOTE];
    credit.nonce = blob_of(nonce, sizeof(nonce));

    const Message *reply =
        context_ask(context, MESSAGE_OF(CREDIT, credit, &credit), MESSAGE__BODY_LEDGER);

    if (!reply)
        return context_fail(context);
    if (*reply->ledger->warning)
        log_line("warning: %s", reply->ledger->warning);
    if (values[JSON] && reply->ledger->n_balances)
        json_print(json_of_balance(reply->ledger->balances[0], reply->ledger->currency));
    else
        print_balances(reply->ledger);
    return EXIT_SUCCESS;
}
