/* gpool admin audit: checks the site's ledger, and prints the result and what operators did. */
#include <inttypes.h>
#include <string.h>

#include "proto/model/ledger.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/ledger_check.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

static const char *entry_text(const struct ledger_check *check, const LedgerEntry *entry)
{
    struct arena *arena = &check->context->arena;
    const char *account = entry->account;

    if (entry->kind == ENTRY_KIND__ENTRY_CHARGE)
        return arena_printf(arena, "charged %s %s for job %" PRIu64 "%s",
                            *account ? account : arena_printf(arena, "site %s", entry->borrower),
                            money_format(-entry->amount).text, entry->job_id,
                            entry->grid_number != check->grid_number ? " of a former grid" : "");
    if (entry->kind == ENTRY_KIND__ENTRY_CREDIT)
        return arena_printf(arena, "credited %s with %s%s%s", account,
                            money_format(entry->amount).text, *entry->text ? ": " : "",
                            entry->text);
    if (entry->kind == ENTRY_KIND__ENTRY_CARRY)
        return arena_printf(arena, "%s %s with a balance of %s: %s",
                            entry->balance ? "reopened" : "closed", account,
                            money_format(entry->balance ? entry->balance : -entry->amount).text,
                            entry->text);
    return entry->text;
}

static json_t *json_of_audit(const struct ledger_check *check)
{
    json_t *listed = json_array();

    VEC_EACH (each, check->listed) {
        const LedgerEntry *entry = each->entry;

        json_array_append_new(
            listed, json_pack("{sIsssosososososo}", "number", (json_int_t)entry->number, "hash",
                              each->hash.text, "at", json_of_time(entry->time_us), "operator",
                              json_text_or_null(entry->actor), "text",
                              json_text_or_null(entry_text(check, entry)), "account",
                              json_text_or_null(entry->account), "amount",
                              *entry->account ? json_of_money(entry->amount) : json_null(), "job",
                              json_count_or_null(entry->job_id)));
    }
    return json_pack("{sosbsosIsIsosososossso}", "site", json_text_or_null(check->site), "balanced",
                     !check->problem_count, "problems",
                     json_of_texts(check->problems.items, check->problems.len), "entry_count",
                     (json_int_t)check->entries, "charge_count", (json_int_t)check->charges,
                     "credited", json_of_money(check->credited), "charged",
                     json_of_money(check->charged), "carried", json_of_money(check->carried),
                     "currency", json_text_or_null(check->currency), "hash",
                     ledger_check_last_hash(check).text, "entries", listed);
}

static void print_audit(const struct ledger_check *check)
{
    struct table table;

    table_start(&table, ">ENTRY TIME OPERATOR WHAT");
    VEC_EACH (each, check->listed) {
        const LedgerEntry *entry = each->entry;

        table_cell(&table, "%" PRIu64, entry->number);
        table_cell(&table, "%s", format_moment(entry->time_us).text);
        table_cell(&table, "%s", *entry->actor ? entry->actor : "-");
        table_cell(&table, "%s", entry_text(check, entry));
    }
    table_print(&table);
    putchar('\n');
    print_text_line(arena_printf(
        &check->context->arena,
        "The ledger %s: %s credited, and %s charged for %" PRIu64 " attempt%s.",
        check->problem_count ? "does NOT balance" : "balances",
        money_label(check->credited, check->currency).text,
        money_label(check->charged, check->currency).text, check->charges, plural(check->charges)));
    if (check->carried)
        print_text_line(arena_printf(
            &check->context->arena, "Closing and reopening accounts has carried %s %s this ledger.",
            money_label(llabs(check->carried), check->currency).text,
            check->carried < 0 ? "out of" : "into"));
    VEC_EACH (problem, check->problems)
        print_text_line(arena_printf(&check->context->arena, "  %s", *problem));
    printf("The last entry is number %" PRIu64 ", and its hash is %s.\n", check->entries,
           ledger_check_last_hash(check).text);
}

int command_audit(struct context *context, int argc, char **argv)
{
    enum {
        ALL,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [ALL] = {"all", 'a', NULL, "list the charges too"}, [JSON] = JSON_FLAG};
    static const struct usage usage = {
        "gpool admin audit",
        "[--all] [--json]",
        "List what your site's operators did, and check its ledger: that no entry was changed or\n"
        "removed, that each balance is the sum of its account's entries, and that each attempt on\n"
        "its nodes was charged once, at the right price. The exit status is 1 if a check fails.",
        "gpool admin audit",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};

    flags_parse(&usage, argc, argv, values, 0, 0);

    struct ledger_check check = {context, values[ALL]};
    bool is_checked = ledger_check_run(&check);

    if (is_checked && values[JSON])
        json_print(json_of_audit(&check));
    else if (is_checked)
        print_audit(&check);
    ledger_check_free(&check);
    if (is_checked && check.problem_count)
        error_set(&context->error, "the audit found %" PRIu64 " problem%s", check.problem_count,
                  plural(check.problem_count));
    return is_checked && !check.problem_count ? EXIT_SUCCESS : context_fail(context);
}
