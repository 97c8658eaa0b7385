/*
 * gpool admin audit. It takes none of the broker's sums on trust: it follows the chain of hashes,
 * adds up every account, and prices every attempt afresh.
 */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/tree.h"
#include "proto/model/cost.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/context.h"

enum {
    MOST_PROBLEMS_SHOWN = 50
};

/* An entry of the books, or what an attempt should have cost. */
struct sum {
    uint64_t job_id;
    uint32_t serial;
    bool is_attempt;
    bool may_be_early; /* its attempt may have been read before it ended */
    int64_t amount;
    const struct total *account;
};

struct total {
    const char *name;
    int64_t amount;
    bool is_confirmed; /* by a balance of the broker's */
    struct tree_node in_audit;
};

struct hash_text {
    char text[2 * HASH_BYTES + 1];
};

struct listed {
    const LedgerEntry *entry;
    struct hash_text hash;
};

struct audit {
    struct context *context;
    bool lists_charges, has_attempts;
    uint64_t entries, charges, problem_count;
    int64_t credited, charged;
    struct hash head;
    const char *currency;
    struct tree totals;
    VEC(struct sum) sums;
    VEC(struct listed) listed;
    VEC(char *) problems;
};

PRINTF_LIKE(2) static void note_problem(struct audit *audit, const char *format, ...)
{
    struct error problem;

    FORMAT_INTO(problem.text, format);
    if (audit->problem_count++ < MOST_PROBLEMS_SHOWN)
        VEC_PUSH(audit->problems, arena_strdup(&audit->context->arena, problem.text));
}

static int totals_by_name(const struct tree_node *a, const struct tree_node *b)
{
    return strcmp(CONTAINER_OF(a, struct total, in_audit)->name,
                  CONTAINER_OF(b, struct total, in_audit)->name);
}

static struct total *total_of(struct audit *audit, const char *name)
{
    struct arena *arena = &audit->context->arena;
    struct total probe = {name};
    struct total *total = TREE_ITEM(tree_seek(&audit->totals, &probe.in_audit, totals_by_name),
                                    struct total, in_audit);

    if (!total || strcmp(total->name, name) != 0) {
        probe.name = arena_strdup(arena, name);
        total = arena_copy(arena, &probe, sizeof(probe));
        tree_insert(&audit->totals, &total->in_audit, totals_by_name);
    }
    return total;
}

static void post(struct audit *audit, const LedgerEntry *entry)
{
    struct total *total = total_of(audit, entry->account);
    bool is_charge = entry->kind == ENTRY_KIND__ENTRY_CHARGE;

    if (__builtin_add_overflow(total->amount, entry->amount, &total->amount) ||
        (is_charge ? __builtin_sub_overflow(audit->charged, entry->amount, &audit->charged)
                   : __builtin_add_overflow(audit->credited, entry->amount, &audit->credited)) ||
        total->amount != entry->balance) {
        note_problem(audit, "entry %" PRIu64 " leaves %s with %s, but its entries come to %s",
                     entry->number, entry->account, money_format(entry->balance).text,
                     money_format(total->amount).text);
        total->amount = entry->balance;
    }
    audit->charges += is_charge;
    if (is_charge)
        VEC_PUSH(audit->sums, (struct sum){entry->job_id, entry->serial, false, audit->has_attempts,
                                           entry->amount, total});
}

static struct hash_text last_hash(const struct audit *audit)
{
    struct hash_text hash;

    sodium_bin2hex(hash.text, sizeof(hash.text), audit->head.bytes, HASH_BYTES);
    return hash;
}

static void take_entry(struct audit *audit, struct arena *arena, blob packed)
{
    const LedgerEntry *entry = codec_unpack(arena, &ledger_entry__descriptor, packed);

    if (!entry || entry->number != audit->entries + 1 ||
        !blob_equal(entry->previous_hash, blob_of(audit->head.bytes, HASH_BYTES)))
        note_problem(audit,
                     "the chain of hashes breaks after entry %" PRIu64
                     ": something was changed or removed",
                     audit->entries);
    audit->entries = MAX(entry ? entry->number : 0, audit->entries + 1);
    audit->head = hash_of(PURPOSE_LEDGER, packed);
    if (entry && *entry->account)
        post(audit, entry);
    if (entry && (audit->lists_charges || entry->kind != ENTRY_KIND__ENTRY_CHARGE))
        VEC_PUSH(audit->listed,
                 (struct listed){codec_clone(&audit->context->arena, entry), last_hash(audit)});
}

static void check_balances(struct audit *audit, const LedgerPage *page)
{
    audit->currency = arena_strdup(&audit->context->arena, page->currency);
    for (size_t i = 0; i < page->n_balances; i++) {
        struct total *total = total_of(audit, page->balances[i]->account);

        total->is_confirmed = true;
        if (total->amount != page->balances[i]->amount)
            note_problem(audit, "account %s holds %s, but its entries come to %s", total->name,
                         money_format(page->balances[i]->amount).text,
                         money_format(total->amount).text);
    }
    TREE_EACH (total, &audit->totals, struct total, in_audit)
        if (total->amount && !total->is_confirmed)
            note_problem(audit, "account %s is missing, but its entries come to %s", total->name,
                         money_format(total->amount).text);
}

/* From where it left off. */
static bool read_ledger(struct audit *audit)
{
    LedgerQuery query = LEDGER_QUERY__INIT;
    const Message *reply;
    bool more;

    do {
        struct arena arena = {0};

        query.from_number = audit->entries + 1;
        reply = client_ask(&audit->context->client, &arena,
                           MESSAGE_OF(READ_LEDGER, read_ledger, &query), MESSAGE__BODY_LEDGER,
                           &audit->context->error);
        for (size_t i = 0; reply && i < reply->ledger->n_entries; i++)
            take_entry(audit, &arena, reply->ledger->entries[i]);
        more = reply && !reply->ledger->last;
        if (reply && !more && audit->has_attempts)
            check_balances(audit, reply->ledger);
        arena_free(&arena);
    } while (more);
    return reply != NULL;
}

static void take_attempt(void *context, const UsageRow *row, const UsagePage *page)
{
    struct audit *audit = context;
    const JobRecord *attempt = row->record;
    int64_t cost = attempt->ended_us ? cost_until(attempt, NEVER_US) : 0;

    (void)page;
    if (cost)
        VEC_PUSH(audit->sums, (struct sum){row->job_id, attempt->serial, true, false, -cost,
                                           total_of(audit, attempt->terms->account)});
}

static int by_attempt(const void *a, const void *b)
{
    const struct sum *x = a, *y = b;

    if (x->job_id != y->job_id)
        return COMPARE(x->job_id, y->job_id);
    return x->serial != y->serial ? COMPARE(x->serial, y->serial)
                                  : COMPARE(y->is_attempt, x->is_attempt);
}

/* `first` leads all the sums of one attempt. */
static void match(struct audit *audit, const struct sum *first, size_t count)
{
    const struct sum *charge = first + first->is_attempt;
    size_t charges = count - first->is_attempt;

    if (charges != 1)
        note_problem(audit, "an attempt of job %" PRIu64 " was charged %zu times", first->job_id,
                     charges);
    else if (!first->is_attempt && !charge->may_be_early)
        note_problem(audit, "job %" PRIu64 " was charged for an attempt that it has no record of",
                     first->job_id);
    else if (first->amount != charge->amount || first->account != charge->account)
        note_problem(audit, "an attempt of job %" PRIu64 " cost %s %s, but %s was charged %s",
                     first->job_id, first->account->name, money_format(-first->amount).text,
                     charge->account->name, money_format(-charge->amount).text);
}

/* Jobs end meanwhile, so the attempts are read between two readings of the books. */
static bool examine(struct audit *audit)
{
    struct client *client = context_client(audit->context);

    audit->has_attempts = client && read_ledger(audit) &&
                          client_each_attempt(client, (UsageQuery)USAGE_QUERY__INIT, take_attempt,
                                              audit, &audit->context->error);
    if (!audit->has_attempts || !read_ledger(audit))
        return false;

    struct sum *sums = audit->sums.items;

    if (sums)
        qsort(sums, audit->sums.len, sizeof(*sums), by_attempt);
    for (size_t first = 0, end; sums && first < audit->sums.len; first = end) {
        for (end = first + 1; end < audit->sums.len && sums[end].job_id == sums[first].job_id &&
                              sums[end].serial == sums[first].serial;)
            end++;
        match(audit, &sums[first], end - first);
    }
    return true;
}

static const char *entry_text(struct arena *arena, const LedgerEntry *entry)
{
    if (entry->kind == ENTRY_KIND__ENTRY_CHARGE)
        return arena_printf(arena, "charged %s %s for job %" PRIu64, entry->account,
                            money_format(-entry->amount).text, entry->job_id);
    if (entry->kind == ENTRY_KIND__ENTRY_CREDIT)
        return arena_printf(arena, "credited %s with %s%s%s", entry->account,
                            money_format(entry->amount).text, *entry->text ? ": " : "",
                            entry->text);
    return entry->text;
}

static json_t *json_of_audit(const struct audit *audit)
{
    json_t *listed = json_array();

    VEC_EACH (each, audit->listed) {
        const LedgerEntry *entry = each->entry;

        json_array_append_new(
            listed, json_pack("{sIsssosososososo}", "number", (json_int_t)entry->number, "hash",
                              each->hash.text, "at", json_of_time(entry->time_us), "operator",
                              json_text_or_null(entry->actor), "text",
                              json_text_or_null(entry_text(&audit->context->arena, entry)),
                              "account", json_text_or_null(entry->account), "amount",
                              *entry->account ? json_of_money(entry->amount) : json_null(), "job",
                              json_count_or_null(entry->job_id)));
    }
    return json_pack("{sbsosIsIsososossso}", "balanced", !audit->problem_count, "problems",
                     json_of_texts(audit->problems.items, audit->problems.len), "entry_count",
                     (json_int_t)audit->entries, "charge_count", (json_int_t)audit->charges,
                     "credited", json_of_money(audit->credited), "charged",
                     json_of_money(audit->charged), "currency", json_text_or_null(audit->currency),
                     "hash", last_hash(audit).text, "entries", listed);
}

static void print_audit(const struct audit *audit)
{
    struct table table;

    table_start(&table, ">ENTRY TIME OPERATOR WHAT");
    VEC_EACH (each, audit->listed) {
        const LedgerEntry *entry = each->entry;

        table_cell(&table, "%" PRIu64, entry->number);
        table_cell(&table, "%s", format_moment(entry->time_us).text);
        table_cell(&table, "%s", *entry->actor ? entry->actor : "-");
        table_cell(&table, "%s", entry_text(&table.arena, entry));
    }
    table_print(&table);
    putchar('\n');
    print_text_line(arena_printf(
        &audit->context->arena,
        "The ledger %s: %s credited, and %s charged for %" PRIu64 " attempt%s.",
        audit->problem_count ? "does NOT balance" : "balances",
        money_label(audit->credited, audit->currency).text,
        money_label(audit->charged, audit->currency).text, audit->charges, plural(audit->charges)));
    VEC_EACH (problem, audit->problems)
        print_text_line(arena_printf(&audit->context->arena, "  %s", *problem));
    printf("The last entry is number %" PRIu64 ", and its hash is %s.\n", audit->entries,
           last_hash(audit).text);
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
        "List what operators did, and check the ledger: that no entry was changed or removed, "
        "that\n"
        "each balance is the sum of its account's entries, and that each attempt of a job was\n"
        "charged once, at the right price. The exit status is 1 if a check fails.",
        "gpool admin audit",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};

    flags_parse(&usage, argc, argv, values, 0, 0);

    struct audit audit = {context, values[ALL]};
    bool examined = examine(&audit);

    if (examined && values[JSON])
        json_print(json_of_audit(&audit));
    else if (examined)
        print_audit(&audit);
    VEC_FREE(audit.sums);
    VEC_FREE(audit.listed);
    VEC_FREE(audit.problems);
    if (examined && audit.problem_count)
        error_set(&context->error, "the audit found %" PRIu64 " problem%s", audit.problem_count,
                  plural(audit.problem_count));
    return examined && !audit.problem_count ? EXIT_SUCCESS : context_fail(context);
}
