#include "tools/gpool/ledger_check.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "proto/model/cost.h"
#include "proto/model/ledger.h"

enum {
    MOST_PROBLEMS_SHOWN = 50
};

/* The sum of one account's entries so far. */
struct account_total {
    const char *name;
    int64_t amount;
    bool is_confirmed; /* the broker has reported a balance for the account */
    struct tree_node in_totals;
};

PRINTF_LIKE(2) static void note_problem(struct ledger_check *check, const char *format, ...)
{
    struct error problem;

    FORMAT_INTO(problem.text, format);
    if (check->problem_count++ < MOST_PROBLEMS_SHOWN)
        VEC_PUSH(check->problems, arena_strdup(&check->context->arena, problem.text));
}

static int totals_by_name(const struct tree_node *a, const struct tree_node *b)
{
    return strcmp(CONTAINER_OF(a, struct account_total, in_totals)->name,
                  CONTAINER_OF(b, struct account_total, in_totals)->name);
}

static struct account_total *total_of(struct ledger_check *check, const char *name)
{
    struct arena *arena = &check->context->arena;
    struct account_total probe = {name};
    struct account_total *total =
        TREE_ITEM(tree_seek(&check->totals, &probe.in_totals, totals_by_name), struct account_total,
                  in_totals);

    if (!total || strcmp(total->name, name) != 0) {
        probe.name = arena_strdup(arena, name);
        total = arena_copy(arena, &probe, sizeof(probe));
        tree_insert(&check->totals, &total->in_totals, totals_by_name);
    }
    return total;
}

static void add_to_account(struct ledger_check *check, const LedgerEntry *entry)
{
    struct account_total *total = total_of(check, entry->account);
    bool is_charge = entry->kind == ENTRY_KIND__ENTRY_CHARGE;
    int64_t *added = entry->kind == ENTRY_KIND__ENTRY_CARRY ? &check->carried : &check->credited;

    if (__builtin_add_overflow(total->amount, entry->amount, &total->amount) ||
        (is_charge ? __builtin_sub_overflow(check->charged, entry->amount, &check->charged)
                   : __builtin_add_overflow(*added, entry->amount, added)) ||
        total->amount != entry->balance) {
        note_problem(check, "entry %" PRIu64 " leaves %s with %s, but its entries come to %s",
                     entry->number, entry->account, money_format(entry->balance).text,
                     money_format(total->amount).text);
        total->amount = entry->balance;
    }
    check->charges += is_charge;
    if (is_charge)
        VEC_PUSH(check->to_match,
                 (struct charge){entry->job_id, entry->serial, entry->grid_number, false,
                                 check->has_read_attempts, entry->amount, total});
}

struct hash_text ledger_check_last_hash(const struct ledger_check *check)
{
    struct hash_text hash;

    sodium_bin2hex(hash.text, sizeof(hash.text), check->head.bytes, HASH_BYTES);
    return hash;
}

static void check_entry(struct ledger_check *check, struct arena *arena, blob packed)
{
    const LedgerEntry *entry = codec_unpack(arena, &ledger_entry__descriptor, packed);

    if (!entry || entry->number != check->entries + 1 ||
        !blob_equal(entry->previous_hash, blob_of(check->head.bytes, HASH_BYTES)))
        note_problem(check,
                     "the chain of hashes breaks after entry %" PRIu64
                     ": something was changed or removed",
                     check->entries);
    check->entries = MAX(entry ? entry->number : 0, check->entries + 1);
    check->head = hash_of(PURPOSE_LEDGER, packed);
    check->grid_number = entry ? entry->grid_number : check->grid_number;
    if (entry && *entry->account)
        add_to_account(check, entry);
    if (entry && (check->lists_charges || entry->kind != ENTRY_KIND__ENTRY_CHARGE))
        VEC_PUSH(check->listed, (struct listed_entry){codec_clone(&check->context->arena, entry),
                                                      ledger_check_last_hash(check)});
}

static void check_balances(struct ledger_check *check, const LedgerPage *page)
{
    check->currency = arena_strdup(&check->context->arena, page->currency);
    check->site = arena_strdup(&check->context->arena, page->site);
    for (size_t i = 0; i < page->n_balances; i++) {
        if (strcmp(page->balances[i]->site, page->site) != 0)
            continue;

        struct account_total *total = total_of(check, page->balances[i]->account);

        total->is_confirmed = true;
        if (total->amount != page->balances[i]->amount)
            note_problem(check, "account %s holds %s, but its entries come to %s", total->name,
                         money_format(page->balances[i]->amount).text,
                         money_format(total->amount).text);
    }
    TREE_EACH (total, &check->totals, struct account_total, in_totals)
        if (total->amount && !total->is_confirmed)
            note_problem(check, "account %s is missing, but its entries come to %s", total->name,
                         money_format(total->amount).text);
}

/* Reads the entries that are new since the last call. */
static bool read_ledger(struct ledger_check *check)
{
    LedgerQuery query = LEDGER_QUERY__INIT;
    const Message *reply;
    bool more;

    do {
        struct arena arena = {0};

        query.from_number = check->entries + 1;
        reply = client_ask(&check->context->client, &arena,
                           MESSAGE_OF(READ_LEDGER, read_ledger, &query), MESSAGE__BODY_LEDGER,
                           &check->context->error);
        for (size_t i = 0; reply && i < reply->ledger->n_entries; i++)
            check_entry(check, &arena, reply->ledger->entries[i]);
        more = reply && !reply->ledger->last;
        if (reply && !more && check->has_read_attempts)
            check_balances(check, reply->ledger);
        arena_free(&arena);
    } while (more);
    return reply != NULL;
}

static void expect_charge(void *context, const UsageRow *row, const UsagePage *page)
{
    struct ledger_check *check = context;
    const JobRecord *attempt = row->record;
    int64_t cost = attempt->ended_us ? cost_until(attempt, NEVER_US) : 0;

    (void)page;
    if (cost && *row->ledger_account)
        VEC_PUSH(check->to_match,
                 (struct charge){row->job_id, attempt->serial, row->grid_number, true, false, -cost,
                                 total_of(check, row->ledger_account)});
}

static int by_attempt(const void *a, const void *b)
{
    const struct charge *x = a, *y = b;

    if (x->grid_number != y->grid_number)
        return COMPARE(x->grid_number, y->grid_number);
    if (x->job_id != y->job_id)
        return COMPARE(x->job_id, y->job_id);
    return x->serial != y->serial ? COMPARE(x->serial, y->serial)
                                  : COMPARE(y->is_expected, x->is_expected);
}

/*
 * Checks one attempt's `count` charges: the expected one, if any, and then those from the ledger.
 */
static void match_charges(struct ledger_check *check, const struct charge *first, size_t count)
{
    const struct charge *charge = first + first->is_expected;
    size_t charges = count - first->is_expected;

    if (charges != 1)
        note_problem(check, "an attempt of job %" PRIu64 " was charged %zu times", first->job_id,
                     charges);
    else if (!first->is_expected && !charge->is_recent)
        note_problem(check, "job %" PRIu64 " was charged for an attempt that it has no record of",
                     first->job_id);
    else if (first->amount != charge->amount || first->account != charge->account)
        note_problem(check, "an attempt of job %" PRIu64 " cost %s %s, but %s was charged %s",
                     first->job_id, first->account->name, money_format(-first->amount).text,
                     charge->account->name, money_format(-charge->amount).text);
}

/*
 * Jobs keep ending during the check, so the attempts are read between two readings of the ledger.
 * Every attempt that was read as ended then has its entry.
 */
bool ledger_check_run(struct ledger_check *check)
{
    struct client *client = context_client(check->context);
    UsageQuery query = USAGE_QUERY__INIT;

    query.for_audit = true;
    check->has_read_attempts =
        client && read_ledger(check) &&
        client_each_attempt(client, query, expect_charge, check, &check->context->error);
    if (!check->has_read_attempts || !read_ledger(check))
        return false;

    struct charge *charges = check->to_match.items;

    if (charges)
        qsort(charges, check->to_match.len, sizeof(*charges), by_attempt);
    for (size_t first = 0, end; charges && first < check->to_match.len; first = end) {
        for (end = first + 1; end < check->to_match.len &&
                              charges[end].grid_number == charges[first].grid_number &&
                              charges[end].job_id == charges[first].job_id &&
                              charges[end].serial == charges[first].serial;)
            end++;
        match_charges(check, &charges[first], end - first);
    }
    return true;
}

void ledger_check_free(struct ledger_check *check)
{
    VEC_FREE(check->to_match);
    VEC_FREE(check->listed);
    VEC_FREE(check->problems);
}
