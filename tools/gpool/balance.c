/* gpool balance and gpool admin credit: show the accounts, and add money to one. */
#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "proto/model/ledger.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/arguments.h"

static json_t *json_of_balance(const Balance *balance, const char *currency)
{
    return json_pack("{sosososososo}", "account", json_text_or_null(balance->account), "site",
                     json_text_or_null(balance->site), "balance", json_of_money(balance->amount),
                     "running", json_of_money(balance->accruing), "left",
                     json_of_money(balance->amount - balance->accruing), "currency",
                     json_text_or_null(currency));
}

static void print_balances(const LedgerPage *page)
{
    struct table table;
    bool names_sites = false;

    for (size_t i = 0; i < page->n_balances; i++)
        names_sites |= strcmp(page->balances[i]->site, page->site) != 0 ||
                       strchr(page->balances[i]->account, '@');
    table_start(&table, names_sites ? "ACCOUNT GOOD_AT >BALANCE >RUNNING >LEFT"
                                    : "ACCOUNT >BALANCE >RUNNING >LEFT");
    for (size_t i = 0; i < page->n_balances; i++) {
        const Balance *balance = page->balances[i];

        table_cell(&table, "%s", balance->account);
        if (names_sites)
            table_cell(&table, "%s", balance->site);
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
        "Show the balance of your account and of your groups' accounts, at each site. A job pays\n"
        "from an account at the site that runs it, when it ends. RUNNING is what the running jobs\n"
        "have cost so far. An operator sees all accounts at their site, and their users' "
        "elsewhere.",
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

/* The signature lets a borrower's statement confirm the credit. Returns NULL on failure. */
static const Message *send_credit(struct context *context, CreditOrder order)
{
    const struct client *client = context_client(context);
    Credit credit = CREDIT__INIT;

    if (!client)
        return NULL;
    order.broker_key = client->member.membership->grid->broker_key;
    credit.account = order.account;
    credit.amount = order.amount;
    credit.note = order.note;
    credit.nonce = order.nonce;
    credit.signature =
        signed_make(&context->arena, &client->member.keys, PURPOSE_CREDIT, &order)->signature;
    return context_ask(context, MESSAGE_OF(CREDIT, credit, &credit), MESSAGE__BODY_LEDGER);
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
        "Add money to a user's or group's account. It is good only on your site's nodes. For a\n"
        "borrower, write NAME@SITE. An entry in the ledger is never changed, so to undo a "
        "mistake,\n"
        "credit a negative amount.",
        "gpool admin credit vision-lab 500 --note 'spring term'",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    char **words = parse_signed_operands(&context->arena, &usage, argc, argv, values).words;
    CreditOrder credit = CREDIT_ORDER__INIT;
    uint8_t nonce[HASH_BYTES];

    if (!money_parse(words[1], &credit.amount, &context->error))
        usage_error(&usage, "%s", context->error.text);
    randombytes_buf(nonce, sizeof(nonce));
    credit.account = words[0];
    credit.note = (char *)values[NOTE];
    credit.nonce = blob_of(nonce, sizeof(nonce));

    const Message *reply = send_credit(context, credit);

    if (!reply)
        return context_fail(context);
    if (*reply->ledger->warning)
        log_line("warning: %s", reply->ledger->warning);

    struct name_parts name = name_split(words[0]);

    if (*name.site && strcmp(name.site, reply->ledger->site) != 0 && credit.amount > 0)
        log_line("in 'gpool admin statement', this credit lowers what site %s owes", name.site);
    if (values[JSON] && reply->ledger->n_balances)
        json_print(json_of_balance(reply->ledger->balances[0], reply->ledger->currency));
    else
        print_balances(reply->ledger);
    return EXIT_SUCCESS;
}
