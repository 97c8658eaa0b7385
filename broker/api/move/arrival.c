#include "broker/api/move/arrival.h"

#include <inttypes.h>
#include <string.h>

#include "broker/api/move/import.h"
#include "broker/api/move/install.h"
#include "broker/api/move/staging.h"
#include "broker/db/imported.h"
#include "broker/db/ledger.h"
#include "broker/db/members.h"
#include "broker/service/disk_space.h"
#include "proto/auth/move_notice.h"

#define MOST_IMPORTED_BYTES (UINT64_C(8) << 30)
enum {
    CURSOR_MOST_BYTES = 1024,
    LEAST_PAGE_BYTES = 4096, /* what even an empty page counts as */
    BUSY_RETRY_MS = 20
};

/* One request, and the move that the store has under its site's name. */
struct incoming {
    struct broker *broker;
    struct arrival_sender sender;
    const ArrivalRequest *request;
    Arrival *arrival;
    StagedSite *staged; /* NULL unless some of the site is staged */
    Refusal *refusal;
    struct error error;
};

static bool is_this_move(const struct incoming *incoming)
{
    return incoming->arrival->stage &&
           blob_equal(incoming->arrival->move_id, incoming->request->move_id);
}

static bool has_room(struct incoming *incoming, size_t bytes)
{
    return disk_has_room(incoming->broker, bytes, 0) ||
           FAIL(&incoming->error, "the new broker's disk has no room for the site; free some");
}

/* Returns the request's header, or NULL unless the site that it describes may come. */
static SiteHeader *check_header(struct incoming *incoming)
{
    struct broker *broker = incoming->broker;
    blob packed = incoming->request->header;
    SiteHeader *header = packed.len <= IMPORT_HEADER_MOST_BYTES
                             ? codec_unpack(&broker->arena, &site_header__descriptor, packed)
                             : NULL;
    const Claim *site =
        import_check_header(broker, header, !incoming->sender.token, &incoming->error);

    return site && admission_check(broker, incoming->sender, site, &incoming->error) &&
                   has_room(incoming, packed.len)
               ? header
               : NULL;
}

static bool begin(struct incoming *incoming)
{
    struct arena *arena = &incoming->broker->arena;
    const Principal *token = incoming->sender.token;
    Arrival *arrival = incoming->arrival;
    char *name = arrival->name;

    if (is_this_move(incoming))
        return true;

    SiteHeader *header = check_header(incoming);

    if (!header)
        return false;
    if (incoming->staged) {
        incoming->refusal->retry_ms =
            arrival->stage == ARRIVAL_STAGE__STAGE_ABANDONED ? BUSY_RETRY_MS : 0;
        return FAIL(&incoming->error,
                    "an earlier move of site %s is still under way; run the command again", name);
    }

    ARENA_NEW(arena, StagedSite, staged, STAGED_SITE__INIT);
    ARENA_NEW(arena, ArrivalCounts, counts, ARRIVAL_COUNTS__INIT);

    *arrival = (Arrival)ARRIVAL__INIT;
    arrival->stage = ARRIVAL_STAGE__STAGE_RECEIVING;
    arrival->move_id = incoming->request->move_id;
    arrival->name = name;
    arrival->site_claim = header->site_claim;
    arrival->counts = counts;
    arrival->token_key = token ? token->claim->transport_key : (blob){0};
    staged->header = header;
    staged->kept_entries = ledger_head(incoming->broker->store, name).number;
    staging_save_arrival(incoming->broker, incoming->arrival);
    staging_save_site(incoming->broker, name, staged);
    return true;
}

/*
 * The entries go straight into the site's ledger, which nothing reads before the site is here. A
 * site that comes back must continue the ledger that it left, on which others' statements rest.
 */
static bool take_ledger(struct incoming *incoming, const SitePage *page)
{
    struct broker *broker = incoming->broker;
    const char *site = incoming->arrival->name;
    ArrivalCounts *counts = incoming->arrival->counts;

    for (size_t i = 0; i < page->n_ledger; i++) {
        if (++counts->ledger_entries <= incoming->staged->kept_entries)
            continue;

        const LedgerEntry *entry =
            codec_unpack(&broker->arena, &ledger_entry__descriptor, page->ledger[i]);

        counts->accounts +=
            entry && text_is_full_name(entry->account) &&
            !store_has(broker->store, TABLE_BALANCES, ledger_balance_key(site, entry->account));
        if (!ledger_import(broker->store, site, page->ledger[i], &incoming->error))
            return false;
    }
    return counts->accounts <= IMPORT_MOST_ACCOUNTS ||
           FAIL(&incoming->error, "a site can bring at most %d accounts", IMPORT_MOST_ACCOUNTS);
}

static bool stage_page(struct incoming *incoming, const ExportPage *sent)
{
    struct broker *broker = incoming->broker;
    Arrival *arrival = incoming->arrival;

    if (!sent || sent->page.len > IMPORT_PAGE_MOST_BYTES ||
        sent->next_cursor.len > CURSOR_MOST_BYTES)
        return FAIL(&incoming->error, "a page of the site is malformed, or too large");
    arrival->counts->bytes += MAX(sent->page.len, LEAST_PAGE_BYTES);
    if (arrival->counts->bytes > MOST_IMPORTED_BYTES)
        return FAIL(&incoming->error, "a site can bring at most %" PRIu64 " GiB",
                    MOST_IMPORTED_BYTES >> 30);

    SitePage *page = codec_unpack(&broker->arena, &site_page__descriptor, sent->page);

    if (!has_room(incoming, sent->page.len) ||
        !import_check_page(broker, arrival, page, &incoming->error) || !take_ledger(incoming, page))
        return false;
    page->n_ledger = 0;
    store_save(broker->store, TABLE_STAGED_PAGES, imported_key(arrival->name, arrival->pages++),
               page);
    arrival->next_cursor = sent->next_cursor;
    if (!sent->next_cursor.len)
        arrival->stage = ARRIVAL_STAGE__STAGE_RECEIVED;
    return sent->next_cursor.len || !incoming->staged->kept_entries ||
           arrival->counts->ledger_entries > incoming->staged->kept_entries ||
           FAIL(&incoming->error, "the site's ledger does not continue the one that it left here");
}

static bool is_under_way(struct incoming *incoming)
{
    return (is_this_move(incoming) && incoming->arrival->stage != ARRIVAL_STAGE__STAGE_ABANDONED) ||
           FAIL(&incoming->error, "the new broker has given this move up; run the command again");
}

static bool take_page(struct incoming *incoming)
{
    const Arrival *arrival = incoming->arrival;

    if (!is_under_way(incoming) ||
        !admission_token_is_usable(incoming->broker, incoming->sender, &incoming->error))
        return false;
    /* The answer tells a sender that has repeated a page which one comes next. */
    if (arrival->stage != ARRIVAL_STAGE__STAGE_RECEIVING ||
        incoming->request->page_number != arrival->pages)
        return true;

    bool is_staged = stage_page(incoming, incoming->request->page);

    /* Some of a bad page's entries may be in the ledger, so the move cannot go on. */
    if (!is_staged)
        incoming->arrival->stage = ARRIVAL_STAGE__STAGE_ABANDONED;
    staging_save_arrival(incoming->broker, incoming->arrival);
    return is_staged;
}

static bool notice_names_this_move(struct incoming *incoming, const Claim *site)
{
    struct broker *broker = incoming->broker;
    struct identity signer;
    const Move *move = move_notice_verify(&broker->arena, incoming->request->notice, site->key,
                                          &signer, &incoming->error);

    return move && ((blob_equal(move->to->broker_key, key_blob(broker->keys.public)) &&
                     blob_equal(move->site_claim->body, incoming->arrival->site_claim->body)) ||
                    FAIL(&incoming->error, "the operator's notice is about another move"));
}

static bool commit(struct incoming *incoming)
{
    struct broker *broker = incoming->broker;
    Arrival *arrival = incoming->arrival;
    const Principal *token = incoming->sender.token;

    if (!is_under_way(incoming))
        return false;
    if (arrival_is_committed(arrival))
        return true;
    if (arrival->stage != ARRIVAL_STAGE__STAGE_RECEIVED)
        return FAIL(&incoming->error, "the new broker does not have all of the site yet");

    const Claim *site = codec_unpack(&broker->arena, &claim__descriptor, arrival->site_claim->body);

    if (!admission_check(broker, incoming->sender, site, &incoming->error) ||
        (token && !import_check_currency(broker, incoming->staged->header, &incoming->error)) ||
        !notice_names_this_move(incoming, site))
        return false;
    admission_use_token(broker, incoming->sender);
    arrival->stage = ARRIVAL_STAGE__STAGE_INSTALLING;
    arrival->notice = incoming->request->notice;
    arrival->token_key = token ? token->claim->transport_key : (blob){0};
    install_begin(broker, arrival);
    staging_save_arrival(incoming->broker, incoming->arrival);
    return true;
}

/* It also remembers a move that has not begun, since a late request could still begin it. */
static bool abandon(struct incoming *incoming)
{
    Arrival *arrival = incoming->arrival;
    const Principal *token = incoming->sender.token;

    if (arrival_is_committed(arrival) && (is_this_move(incoming) || incoming->staged))
        return true;
    /* A token that has lapsed can give up only the move that it began. */
    if (incoming->staged && token && !blob_equal(token->claim->transport_key, arrival->token_key) &&
        !admission_token_is_usable(incoming->broker, incoming->sender, &incoming->error))
        return false;
    /* The name is another site's, or this one's already, so nothing can begin under it. */
    if (arrival_is_committed(arrival) &&
        !site_load(incoming->broker->store, &incoming->broker->arena, arrival->name)->departure)
        return true;
    arrival->move_id = incoming->request->move_id;
    arrival->stage = ARRIVAL_STAGE__STAGE_ABANDONED;
    staging_save_arrival(incoming->broker, incoming->arrival);
    return true;
}

static bool take_step(struct incoming *incoming)
{
    ArrivalStep step = incoming->request->step;

    if (step == ARRIVAL_STEP__ARRIVAL_STATUS)
        return true;
    if (step == ARRIVAL_STEP__ARRIVAL_CHECK)
        return check_header(incoming) != NULL;
    if (incoming->request->move_id.len != NONCE_BYTES)
        return FAIL(&incoming->error, "the request to move a site is malformed");
    switch (step) {
    case ARRIVAL_STEP__ARRIVAL_BEGIN:
        return begin(incoming);
    case ARRIVAL_STEP__ARRIVAL_PAGE:
        return take_page(incoming);
    case ARRIVAL_STEP__ARRIVAL_COMMIT:
        return commit(incoming);
    case ARRIVAL_STEP__ARRIVAL_ABANDON:
        return abandon(incoming);
    default:
        return FAIL(&incoming->error, "the broker does not know this step of a move; upgrade it");
    }
}

Message *arrival_answer(struct broker *broker, struct arrival_sender sender,
                        const ArrivalRequest *request)
{
    struct arena *arena = &broker->arena;
    ARENA_NEW(arena, Refusal, refusal, REFUSAL__INIT);
    ARENA_NEW(arena, Grid, grid, GRID__INIT);
    struct incoming incoming = {broker,
                                sender,
                                request,
                                staging_load_arrival(broker, sender.site),
                                staging_load_site(broker, sender.site),
                                refusal};

    if (!take_step(&incoming)) {
        refusal->text = arena_strdup(arena, incoming.error.text);
        return arena_copy(arena, MESSAGE_OF(REFUSAL, refusal, refusal), sizeof(Message));
    }
    grid->address = (char *)broker->address;
    grid->broker_key = key_blob(broker->keys.public);
    grid->broker_transport_key = key_blob(broker->keys.transport_public);
    incoming.arrival->grid = grid;
    return arena_copy(arena, MESSAGE_OF(ARRIVAL, arrival, incoming.arrival), sizeof(Message));
}
