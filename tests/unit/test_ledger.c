/* A site's ledger that leaves a grid and returns, on a real LMDB file. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "base/os/files.h"
#include "broker/db/ledger.h"
#include "tests/unit/random.h"

/* The site's own accounts come first. */
static const char *const accounts[] = {"kim", "vision", "ann@home", "cy@c"};
enum {
    OWN_ACCOUNTS = 2,
    ACCOUNTS = ARRAY_LEN(accounts)
};

static char folder[] = "/tmp/gpool-unit-XXXXXX";
static struct store *store;
static struct arena arena;

static void set_up(void)
{
    cr_assert(mkdtemp(folder));
    cr_assert(store = store_open(folder, &broker_schema, &(struct error){""}));
}

static void tear_down(void)
{
    store_close(store);
    arena_free(&arena);
    unlink(path_format("%s/store.mdb", folder).text);
    unlink(path_format("%s/store.mdb-lock", folder).text);
    rmdir(folder);
}

TestSuite(ledger, .init = set_up, .fini = tear_down);

/* Adds random entries to the first `count` accounts, and their amounts to `expected`. */
static void post(const char *site, uint32_t count, int64_t *expected, uint64_t *seed)
{
    for (uint32_t left = 1 + random_below(seed, 20); left; left--) {
        uint32_t account = random_below(seed, count);
        LedgerEntry entry = LEDGER_ENTRY__INIT;

        entry.kind = ENTRY_KIND__ENTRY_CREDIT;
        entry.account = (char *)accounts[account];
        entry.amount = (int64_t)random_below(seed, 7) - 3;
        entry.borrower = account == OWN_ACCOUNTS ? "home" : "";
        expected[account] += entry.amount;
        ledger_save(store, site, &entry);
    }
}

/* The accounts after the first `count` must be empty. */
static void expect_balances(const char *site, uint32_t count, const int64_t *expected)
{
    for (uint32_t i = 0; i < ACCOUNTS; i++) {
        const Balance *balance =
            store_load(store, TABLE_BALANCES, ledger_balance_key(site, accounts[i]), &arena,
                       &balance__descriptor);

        cr_assert_eq(balance ? balance->amount : 0, i < count ? expected[i] : 0, "%s at %s",
                     accounts[i], site);
    }
}

/* Imports the entries that `to` lacks. Each is offered once more, which must be refused. */
static void copy_entries(const char *from, const char *to)
{
    struct error error;
    blob stored;

    while (store_get(store, TABLE_LEDGER, ledger_key(from, ledger_head(store, to).number + 1),
                     &stored)) {
        blob packed = blob_copy(&arena, stored);
        LedgerEntry *richer = codec_unpack(&arena, &ledger_entry__descriptor, packed);

        richer->amount++;
        cr_assert_not(ledger_import(store, to, codec_pack(&arena, richer), &error));
        cr_assert(ledger_import(store, to, packed, &error), "%s", error.text);
        cr_assert_not(ledger_import(store, to, packed, &error));
    }
}

Test(ledger, a_site_that_leaves_and_returns_neither_loses_nor_makes_money)
{
    for (uint64_t round = 1; round <= 50; round++) {
        const char *here = arena_printf(&arena, "here%d", (int)round),
                   *away = arena_printf(&arena, "away%d", (int)round);
        int64_t expected[ACCOUNTS] = {0}, on_leaving[ACCOUNTS];
        uint64_t seed = round;

        post(here, ACCOUNTS, expected, &seed);
        memcpy(on_leaving, expected, sizeof(expected));

        struct ledger_head left = ledger_head(store, here);
        struct scan debts = scan_prefix(store, TABLE_BORROWED, ledger_borrowed_key("home", away));

        copy_entries(here, away);
        ledger_end_import(store, away, 0, 1, "left");
        cr_assert_not(scan_next(&debts), "an imported entry became a debt");
        cr_assert_neq(ledger_head(store, away).grid_number, left.grid_number);
        post(away, OWN_ACCOUNTS, expected, &seed);
        expect_balances(away, OWN_ACCOUNTS, expected);

        copy_entries(away, here);
        while (!ledger_discard(store, here, left.number, 3))
            continue;
        cr_assert_arr_eq(ledger_head(store, here).hash.bytes, left.hash.bytes, HASH_BYTES);
        expect_balances(here, ACCOUNTS, on_leaving);

        copy_entries(away, here);
        ledger_end_import(store, here, left.number, 2, "returned");
        cr_assert_eq(ledger_head(store, here).grid_number, left.grid_number);
        expect_balances(here, ACCOUNTS, expected);
    }
}
