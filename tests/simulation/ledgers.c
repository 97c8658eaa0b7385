/* Checks that each attempt is charged once, where it ran, and that each site's ledger adds up. */
#include <inttypes.h>
#include <string.h>

#include "broker/core/fit/accounts.h"
#include "broker/db/ledger.h"
#include "proto/model/cost.h"
#include "tests/simulation/world.h"

struct costly_attempt {
    struct dispatch *dispatch;
    int64_t cost;
};

struct audit {
    struct arena arena;
    VEC(struct costly_attempt) attempts;
};

/* A restored broker takes no lender's word for a price above that of its own, older rules. */
static void add_attempt(struct audit *audit, uint64_t job_id, const JobRecord *attempt)
{
    struct dispatch *dispatch = dispatch_find(job_id, attempt->epoch, attempt->serial);
    int64_t cost = cost_until(attempt, NEVER_US);

    if (attempt->state == JOB_STATE__PREEMPTED)
        count_event("preemptions");
    if (!dispatch || !attempt->terms)
        return;

    const struct machine *machine = dispatch->machine;
    int64_t price = rules_price(dispatch->rules, machine);
    bool may_be_less = world.was_restored && machine->site != dispatch->task->owner->site;

    if (may_be_less ? attempt->terms->price > price : attempt->terms->price != price)
        violation("job %" PRIu64 " is not charged the price of its start", job_id);
    if (cost && (attempt->state == JOB_STATE__NODE_FAIL || !dispatch->has_started))
        violation("job %" PRIu64 " is charged for a node's failure", job_id);
    if (cost)
        VEC_PUSH(audit->attempts, (struct costly_attempt){dispatch, cost});
}

static void add_attempts(struct audit *audit, int table)
{
    for (struct scan at = scan_from(world.broker->store, table, (struct key){0}); scan_next(&at);)
        add_attempt(
            audit, get_big_endian(at.key.bytes, sizeof(uint64_t)),
            table == TABLE_HISTORY
                ? ((HistoryRecord *)scan_load(&at, &audit->arena, &history_record__descriptor))
                      ->record
                : scan_load(&at, &audit->arena, &job_record__descriptor));
}

static void check_receipt(struct audit *audit, const LedgerEntry *charge)
{
    const Receipt *receipt =
        charge->proof ? codec_unpack(&audit->arena, &receipt__descriptor, charge->proof->body)
                      : NULL;

    /* The charge may be less, since the broker bills no more than has passed on its own clock. */
    if (!receipt || -charge->amount > money_for(cost_per_hour(receipt->terms), receipt->ran_us))
        violation("no receipt bears out the charge for job %" PRIu64, charge->job_id);
}

static void check_charge(struct audit *audit, const struct member_site *site,
                         const struct person *payer, const LedgerEntry *charge)
{
    bool is_borrower = payer->site != site;

    VEC_EACH (attempt, audit->attempts) {
        struct dispatch *dispatch = attempt->dispatch;

        if (dispatch->id.job_id != charge->job_id || dispatch->id.serial != charge->serial)
            continue;
        if (dispatch->is_charged)
            violation("an attempt of job %" PRIu64 " is charged twice", charge->job_id);
        if (dispatch->machine->site != site || dispatch->task->owner != payer ||
            charge->amount != -attempt->cost ||
            strcmp(charge->borrower, is_borrower ? payer->site->name : "") != 0)
            violation("the charge for job %" PRIu64 " has the wrong site, account or amount",
                      charge->job_id);
        if (is_borrower)
            check_receipt(audit, charge);
        dispatch->is_charged = true;
        count_event(is_borrower ? "charges to borrowers" : "charges to a site's own users");
        return;
    }
    violation("a charge for job %" PRIu64 " belongs to no attempt", charge->job_id);
}

static size_t user_with_account(const struct member_site *site, const char *account)
{
    for (size_t i = 0; i < MOST_USERS; i++)
        if (strcmp(account_at(site, &world.people[i]), account) == 0)
            return i;
    violation("the ledger of site %s has an account '%s'", site->name, account);
}

/* A restore loses the credits since the backup. */
static void check_account(struct audit *audit, const struct member_site *site, size_t user,
                          int64_t balance, int64_t credit)
{
    const char *name = account_at(site, &world.people[user]);
    const Balance *stored =
        store_load(world.broker->store, TABLE_BALANCES, ledger_balance_key(site->name, name),
                   &audit->arena, &balance__descriptor);
    struct core *core = world.broker->core;
    const struct billing_account *account =
        billing_account(core, sites_find(&core->cluster.sites, site->name),
                        name_to_grid(name, site->name, world.sites[0].name).text);

    if ((stored ? stored->amount : 0) != balance || account->balance != balance || account->runs)
        violation("the balance of %s at site %s is not the sum of its entries", name, site->name);
    if (credit > site->credit_sent[user] ||
        (credit < site->credit_confirmed[user] && !world.was_restored))
        violation("%s has other credit at site %s than it was given", name, site->name);
}

static void check_ledger(struct audit *audit, const struct member_site *site)
{
    int64_t balances[MOST_USERS] = {0}, credits[MOST_USERS] = {0};
    struct hash previous = {0};
    uint64_t number = 0;

    for (struct scan at = scan_prefix(world.broker->store, TABLE_LEDGER, key_of_text(site->name));
         scan_next(&at);) {
        const LedgerEntry *entry = scan_load(&at, &audit->arena, &ledger_entry__descriptor);

        if (entry->number != ++number ||
            !blob_equal(entry->previous_hash, key_blob(previous.bytes)))
            violation("the chain of site %s is broken at entry %" PRIu64, site->name, number);
        previous = hash_of(PURPOSE_LEDGER, at.value);
        /* These are an operator's actions, and the receipts of attempts that cost nothing. */
        if (!entry->amount && !*entry->account)
            continue;

        size_t user = user_with_account(site, entry->account);

        if (entry->balance != (balances[user] += entry->amount))
            violation("entry %" PRIu64 " of site %s has a wrong balance", number, site->name);
        if (entry->kind == ENTRY_KIND__ENTRY_CREDIT)
            credits[user] += entry->amount;
        else
            check_charge(audit, site, &world.people[user], entry);
    }
    for (size_t user = 0; user < MOST_USERS; user++)
        check_account(audit, site, user, balances[user], credits[user]);
}

void check_ledgers(void)
{
    struct audit audit = {0};

    add_attempts(&audit, TABLE_JOBS);
    add_attempts(&audit, TABLE_ATTEMPTS);
    add_attempts(&audit, TABLE_HISTORY);
    EACH_SITE (site)
        check_ledger(&audit, site);
    VEC_EACH (attempt, audit.attempts)
        if (!attempt->dispatch->is_charged)
            violation("an attempt of job %" PRIu64 " is not charged", attempt->dispatch->id.job_id);
    VEC_FREE(audit.attempts);
    arena_free(&audit.arena);
}
