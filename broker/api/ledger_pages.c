#include "broker/api/ledger_pages.h"

#include "broker/db/members.h"
#include "broker/service/ledger.h"

enum {
    PAGE_ENTRIES = 1000
};

static LedgerPage *empty_page(struct broker *broker, const char *site)
{
    ARENA_NEW(&broker->arena, LedgerPage, page, LEDGER_PAGE__INIT);

    page->currency = (char *)core_rules(broker->core)->currency;
    page->site = (char *)site;
    page->first_site = (char *)ledger_first_site(broker);
    page->last = true;
    return page;
}

/* `keys` has the transport key of each of the page's signers. */
static void add_signer(struct broker *broker, LedgerPage *page, blob *keys, blob key)
{
    if (key.len != KEY_BYTES)
        return;
    for (size_t i = 0; i < page->n_signers; i++)
        if (blob_equal(keys[i], key))
            return;

    const Principal *signer = member_by_transport_key(broker->store, &broker->arena, key.data);

    if (!signer)
        return;
    keys[page->n_signers] = key;
    page->signers[page->n_signers++] = signer->certificate;
}

/*
 * Fills the page with entries of the site's ledger. Their numbers are the last parts of the keys in
 * `table` that start with `prefix`.
 */
static void fill_page(struct broker *broker, LedgerPage *page, const char *site, int table,
                      struct key prefix, uint64_t from_number)
{
    struct arena *arena = &broker->arena;
    struct scan numbers = scan_prefix(broker->store, table, prefix);
    blob *signer_keys = ARENA_ARRAY(arena, blob, PAGE_ENTRIES), packed;

    key_add_id(&numbers.key, from_number);
    page->entries = ARENA_ARRAY(arena, blob, PAGE_ENTRIES);
    page->signers = ARENA_ARRAY(arena, Certificate *, PAGE_ENTRIES);
    while (page->n_entries < PAGE_ENTRIES && scan_next(&numbers)) {
        uint64_t number = key_last_id(&numbers.key);

        page->next_number = number + 1;
        if (!store_get(broker->store, TABLE_LEDGER, ledger_key(site, number), &packed))
            continue;
        page->entries[page->n_entries++] = blob_copy(arena, packed);

        const LedgerEntry *entry = codec_unpack(arena, &ledger_entry__descriptor, packed);

        if (entry)
            add_signer(broker, page, signer_keys, entry->signer);
    }
    page->last = page->n_entries < PAGE_ENTRIES;
}

LedgerPage *ledger_own_page(struct broker *broker, const char *site, uint64_t from_number)
{
    LedgerPage *page = empty_page(broker, site);

    if (from_number)
        fill_page(broker, page, site, TABLE_LEDGER, key_of_text(site), from_number);
    return page;
}

LedgerPage *ledger_borrowed_page(struct broker *broker, const char *borrower, const char *lender,
                                 uint64_t from_number)
{
    LedgerPage *page = empty_page(broker, borrower);

    page->lender = (char *)lender;
    page->lender_key = site_load(broker->store, &broker->arena, lender)->key;
    page->broker_key = key_blob(broker->keys.public);
    fill_page(broker, page, lender, TABLE_BORROWED, ledger_borrowed_key(borrower, lender),
              from_number);
    return page;
}
