/* Reads the ledgers' entries between two sites. */
#include <string.h>

#include "tools/client/known_sites.h"
#include "tools/client/sites.h"
#include "tools/gpool/statement.h"

/* A page of entries, with its certificates verified. */
struct page {
    struct arena arena;
    const LedgerPage *content;
    struct identity *signers;
    size_t signer_count;
};

/* Replaces the page with the broker's answer to the query. */
static bool read_page(struct context *context, struct page *page, LedgerQuery *query)
{
    arena_free(&page->arena);

    const Message *reply =
        client_ask(&context->client, &page->arena, MESSAGE_OF(READ_LEDGER, read_ledger, query),
                   MESSAGE__BODY_LEDGER, &context->error);

    if (!reply)
        return false;
    page->content = reply->ledger;
    page->signers = ARENA_ARRAY(&page->arena, struct identity, page->content->n_signers);
    page->signer_count = 0;
    for (size_t i = 0; i < page->content->n_signers; i++)
        page->signer_count +=
            certificate_verify(&page->arena, page->content->signers[i],
                               &page->signers[page->signer_count], &(struct error){""});
    if (!query->former_page && !page->content->last &&
        page->content->next_number <= query->from_number)
        return FAIL(&context->error, "the broker sent the same page of the ledger again");
    query->from_number = page->content->next_number;
    return true;
}

static const struct identity *signer_of(const struct page *page, const LedgerEntry *entry)
{
    for (size_t i = 0; i < page->signer_count; i++)
        if (blob_equal(page->signers[i].holder->transport_key, entry->signer))
            return &page->signers[i];
    return NULL;
}

static void add_line(struct statements *statements, struct statement *statement,
                     struct statement_side *side, struct page *page, blob packed)
{
    struct arena *kept = &statements->context->arena;
    LedgerEntry *entry = codec_unpack(&page->arena, &ledger_entry__descriptor, packed);
    struct statement_line line = {entry};
    struct hash link[] = {side->lines.len ? side->lines.items[side->lines.len - 1].chain
                                          : line.chain,
                          hash_of(PURPOSE_LEDGER, packed)};

    if (!entry)
        return;
    line.chain = hash_of("gpool statement chain", blob_of(link, sizeof(link)));
    statement_check_line(&page->arena, statement, side, signer_of(page, entry), &line);
    entry->proof = NULL;
    line.entry = codec_clone(kept, entry);
    line.receipt = line.receipt ? codec_clone(kept, line.receipt) : NULL;
    line.fault = line.fault ? arena_strdup(kept, line.fault) : NULL;
    line.signer = line.signer ? arena_strdup(kept, line.signer) : NULL;
    VEC_PUSH(side->lines, line);
}

static struct statement *statement_with(struct statements *statements, blob broker_key,
                                        const char *other_site)
{
    VEC_EACH (statement, statements->all)
        if (blob_equal(statement->broker_key, broker_key) &&
            strcmp(statement->lent.borrower.name, other_site) == 0)
            return statement;
    return NULL;
}

/* Adds a page of another site's entries. `names` says between whom, and in which grid. */
static void add_borrowed(struct statements *statements, struct page *page, const LedgerPage *names,
                         bool is_of_former_grid)
{
    struct arena *arena = &statements->context->arena;

    if (!statement_with(statements, names->broker_key, names->lender)) {
        struct statement_site own = {arena_strdup(arena, names->site),
                                     client_site(&statements->context->client)->key},
                              other = {arena_strdup(arena, names->lender),
                                       blob_copy(arena, names->lender_key)};

        VEC_PUSH(statements->all, (struct statement){blob_copy(arena, names->broker_key),
                                                     arena_strdup(arena, names->first_site),
                                                     arena_strdup(arena, names->currency),
                                                     is_of_former_grid,
                                                     {own, other},
                                                     {other, own}});
    }

    struct statement *statement = statement_with(statements, names->broker_key, names->lender);

    for (size_t i = 0; i < page->content->n_entries; i++)
        add_line(statements, statement, &statement->borrowed, page, page->content->entries[i]);
}

static bool is_wanted(const struct statements *statements, const char *site)
{
    return !statements->only_site || strcasecmp(statements->only_site, site) == 0;
}

static bool read_lender(struct statements *statements, struct page *page, const SiteInfo *lender)
{
    struct context *context = statements->context;
    const struct client *client = &context->client;
    const Claim claim = {.name = lender->name, .key = lender->record->key};
    LedgerQuery query = LEDGER_QUERY__INIT;

    query.lender = lender->name;
    do {
        if (!read_page(context, page, &query) ||
            (page->content->n_entries && !site_is_known(client, &claim, &context->error)))
            return false;

        /* What this machine knows itself is not taken from the page. */
        LedgerPage names = *page->content;

        names.site = client_site(client)->name;
        names.lender = claim.name;
        names.lender_key = claim.key;
        names.broker_key = client->member.membership->grid->broker_key;
        add_borrowed(statements, page, &names, false);
    } while (!page->content->last);
    return true;
}

static bool read_former_lenders(struct statements *statements, struct page *page)
{
    blob own_grid = statements->context->client.member.membership->grid->broker_key;

    for (uint64_t number = 1;; number++) {
        LedgerQuery query = LEDGER_QUERY__INIT;

        query.former_page = number;
        if (!read_page(statements->context, page, &query))
            return false;
        if (!*page->content->lender)
            return true;
        if (is_wanted(statements, page->content->lender) &&
            page->content->lender_key.len == KEY_BYTES &&
            !blob_equal(page->content->broker_key, own_grid))
            add_borrowed(statements, page, page->content, true);
    }
}

/* The whole chain is followed, so that the broker cannot leave out what this site is owed. */
static bool read_own_ledger(struct statements *statements, struct page *page)
{
    LedgerQuery query = LEDGER_QUERY__INIT;
    struct hash previous = {0};

    query.from_number = 1;
    do {
        if (!read_page(statements->context, page, &query))
            return false;
        for (size_t i = 0; i < page->content->n_entries; i++) {
            blob packed = page->content->entries[i];
            const LedgerEntry *entry =
                codec_unpack(&page->arena, &ledger_entry__descriptor, packed);

            if (!entry || !blob_equal(entry->previous_hash, blob_of(previous.bytes, HASH_BYTES)))
                return FAIL(&statements->context->error,
                            "an entry of your site's ledger was changed or removed; see 'gpool "
                            "admin audit'");
            previous = hash_of(PURPOSE_LEDGER, packed);

            struct statement *statement =
                statement_with(statements, entry->broker_key, entry->borrower);

            if (statement)
                add_line(statements, statement, &statement->lent, page, packed);
        }
    } while (!page->content->last);
    return true;
}

bool statements_read(struct statements *statements)
{
    struct context *context = statements->context;
    struct client *client = context_client(context);
    const SiteList *sites =
        client ? client_list_sites(client, &context->arena, &context->error) : NULL;
    struct page page = {0};
    bool is_read = sites != NULL;

    for (size_t i = 0; is_read && i < sites->n_sites; i++)
        if (strcmp(sites->sites[i]->name, client_site(client)->name) != 0 &&
            is_wanted(statements, sites->sites[i]->name))
            is_read = read_lender(statements, &page, sites->sites[i]);
    is_read =
        is_read && read_former_lenders(statements, &page) && read_own_ledger(statements, &page);
    arena_free(&page.arena);
    VEC_EACH (statement, statements->all) {
        statement_side_sum(&statement->lent, statements->since_us, statements->until_us);
        statement_side_sum(&statement->borrowed, statements->since_us, statements->until_us);
    }
    if (is_read && statements->only_site && !statements->all.len)
        return FAIL(&context->error, "there is no other site '%s'; see 'gpool sites'",
                    statements->only_site);
    return is_read;
}

void statements_free(struct statements *statements)
{
    VEC_EACH (statement, statements->all) {
        VEC_FREE(statement->lent.lines);
        VEC_FREE(statement->borrowed.lines);
        VEC_FREE(statement->lent.prices);
        VEC_FREE(statement->borrowed.prices);
    }
    VEC_FREE(statements->all);
}
