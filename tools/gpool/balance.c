/* gpool balance and gpool admin credit: show the accounts, and add money to one. */
#include <sodium.h>

#include "base/log.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/arguments.h"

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
    char **words = parse_signed_operands(&context->arena, &usage, argc, argv, values).words;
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
