/* Adds up the lines of one side of a statement. */
#include <string.h>
#include <uthash.h>

#include "tools/gpool/statement.h"

/* An item of a table whose keys are hashes. */
struct tally {
    struct hash key;
    uint64_t count, highest_number;
    size_t place;
    UT_hash_handle hh;
};

struct summer {
    struct statement_side *side;
    struct arena arena;
    struct tally *subjects, *workers, *prices;
};

static struct tally *tally_of(struct summer *summer, struct tally **table, struct hash key)
{
    struct tally *found;

    HASH_FIND(hh, *table, &key, sizeof(key), found);
    if (!found) {
        found = arena_copy(&summer->arena, &(struct tally){key}, sizeof(*found));
        HASH_ADD(hh, *table, key, sizeof(key), found);
    }
    return found;
}

/* A sum stops at a quarter of the range, so that no figure made of four sums overflows. */
static void add(int64_t *sum, int64_t amount)
{
    const int64_t most = INT64_MAX / 4;

    *sum = MIN(MAX(*sum + MIN(MAX(amount, -most), most), -most), most);
}

int64_t statement_side_due(const struct statement_side *side)
{
    return side->brought_forward + side->charged - side->paid_by_lender - side->credited;
}

static bool is_confirmation(const struct statement_line *line)
{
    return line->entry->kind == ENTRY_KIND__ENTRY_CONFIRMATION;
}

/* A confirmation covers the earlier line that has its code, and every line before that one. */
static void apply_confirmations(struct summer *summer)
{
    const struct statement_side *side = summer->side;
    const char *confirmed_by = NULL;
    struct tally *codes = NULL, *found;

    for (size_t i = side->lines.len; i-- > 0;) {
        struct statement_line *line = &side->lines.items[i];
        struct hash code = {0};

        memcpy(code.bytes, line->chain.bytes, CONFIRMATION_CODE_BYTES);
        HASH_FIND(hh, codes, &code, sizeof(code), found);
        if (found)
            confirmed_by = side->lines.items[found->place].signer;
        if (is_confirmation(line) && !line->fault)
            tally_of(summer, &codes, line->subject)->place = i;
        if (confirmed_by && line->is_confirmable) {
            line->fault = NULL;
            line->is_confirmable = false;
            line->signer = confirmed_by;
        }
    }
    HASH_CLEAR(hh, codes);
}

/* Returns how many of the receipts that the workers have numbered so far are in no line. */
static uint64_t count_missing(const struct summer *summer)
{
    uint64_t missing = 0;

    for (const struct tally *worker = summer->workers; worker; worker = worker->hh.next)
        missing +=
            MIN(worker->highest_number - MIN(worker->count, worker->highest_number), UINT32_MAX);
    return missing;
}

static void note_receipt(struct summer *summer, const struct statement_line *line)
{
    struct tally *worker =
        tally_of(summer, &summer->workers, hash_of("gpool worker", line->entry->signer));

    worker->count += line->receipt->number != 0;
    worker->highest_number = MAX(worker->highest_number, line->receipt->number);
}

static struct statement_price *price_of(struct summer *summer, const Receipt *receipt)
{
    struct statement_price fresh = {receipt->gpu_model, receipt->terms->price};
    const char *key =
        arena_printf(&summer->arena, "%lld %s", (long long)fresh.price, fresh.gpu_model);
    struct tally *known =
        tally_of(summer, &summer->prices, hash_of("gpool price", blob_of_text(key)));

    if (!known->count++) {
        known->place = summer->side->prices.len;
        VEC_PUSH(summer->side->prices, fresh);
    }
    return &summer->side->prices.items[known->place];
}

/* In the lender's ledger, only its own accounts have plain names. */
static bool is_paid_by_lender(const LedgerEntry *entry)
{
    return !strchr(entry->account, '@');
}

static void add_charge(struct summer *summer, const struct statement_line *line)
{
    struct statement_side *side = summer->side;
    const Receipt *receipt = line->receipt;
    int64_t amount = -line->entry->amount;
    double gpu_hours = (double)receipt->ran_us / (double)HOUR_US * receipt->gpus;

    side->attempts++;
    side->gpu_hours += gpu_hours;
    add(&side->charged, amount);
    add(&side->paid_by_lender, is_paid_by_lender(line->entry) ? amount : 0);
    if (!receipt->terms)
        return;

    struct statement_price *price = price_of(summer, receipt);

    add(&side->undercharged, receipt_cost(receipt) - amount);
    price->attempts++;
    price->gpu_hours += gpu_hours;
    add(&price->charged, amount);
}

static void add_line(struct summer *summer, struct statement_line *line, bool is_earlier)
{
    struct statement_side *side = summer->side;
    const LedgerEntry *entry = line->entry;

    if (!line->fault && tally_of(summer, &summer->subjects, line->subject)->count++)
        line->fault = "it repeats an earlier entry";
    if (line->is_confirmable) {
        memcpy(side->code, line->chain.bytes, sizeof(side->code));
        side->has_code = true;
    }
    if (line->fault) {
        line->signer = NULL;
        add(&side->unconfirmed, llabs(MAX(entry->amount, -INT64_MAX)));
        return;
    }
    if (line->receipt)
        note_receipt(summer, line);
    if (is_earlier)
        add(&side->brought_forward, is_paid_by_lender(entry) ? 0 : -entry->amount);
    else if (line->receipt)
        add_charge(summer, line);
    else
        add(&side->credited, entry->amount);
}

void statement_side_sum(struct statement_side *side, int64_t since_us, int64_t until_us)
{
    struct summer summer = {side};
    uint64_t missing_before = 0;
    size_t kept = 0;

    apply_confirmations(&summer);
    VEC_EACH (line, side->lines) {
        bool is_earlier = since_us && line->entry->time_us < since_us;

        if (is_confirmation(line) || (until_us && line->entry->time_us >= until_us))
            continue;
        if (!is_earlier && !kept)
            missing_before = count_missing(&summer);
        add_line(&summer, line, is_earlier);
        if (!is_earlier)
            side->lines.items[kept++] = *line;
    }
    side->lines.len = kept;
    if (kept && count_missing(&summer) > missing_before)
        side->missing_receipts = count_missing(&summer) - missing_before;
    HASH_CLEAR(hh, summer.subjects);
    HASH_CLEAR(hh, summer.workers);
    HASH_CLEAR(hh, summer.prices);
    arena_free(&summer.arena);
}
