#include "broker/api/move/staging.h"

#include "base/clock.h"
#include "base/log.h"
#include "broker/api/move/install.h"
#include "broker/db/ledger.h"
#include "broker/db/members.h"

/* How often the token of an unfinished move is checked, since it can expire or be revoked. */
#define TOKEN_CHECK_US (10 * SECOND_US)
enum {
    DISCARDED_ENTRIES_PER_STEP = 1000
};

Arrival *staging_load_arrival(struct broker *broker, const char *site)
{
    Arrival *stored = store_load(broker->store, TABLE_ARRIVALS, key_of_text(site), &broker->arena,
                                 &arrival__descriptor);
    ARENA_NEW(&broker->arena, Arrival, none, ARRIVAL__INIT);

    none->name = arena_strdup(&broker->arena, site);
    return stored ? stored : none;
}

void staging_save_arrival(struct broker *broker, const Arrival *arrival)
{
    store_save(broker->store, TABLE_ARRIVALS, key_of_text(arrival->name), arrival);
    broker->arrivals_us = 0;
}

StagedSite *staging_load_site(struct broker *broker, const char *site)
{
    return store_load(broker->store, TABLE_STAGED_SITES, key_of_text(site), &broker->arena,
                      &staged_site__descriptor);
}

void staging_save_site(struct broker *broker, const char *site, const StagedSite *staged)
{
    store_save(broker->store, TABLE_STAGED_SITES, key_of_text(site), staged);
}

bool arrival_is_committed(const Arrival *arrival)
{
    return arrival->stage >= ARRIVAL_STAGE__STAGE_INSTALLING;
}

/* Installs or removes the next staged page, or ends the move if none is left. */
static void advance(struct broker *broker, Arrival *arrival)
{
    StagedSite *staged = staging_load_site(broker, arrival->name);
    struct scan page = scan_prefix(broker->store, TABLE_STAGED_PAGES, key_of_text(arrival->name));

    if (scan_next(&page)) {
        if (arrival_is_committed(arrival)) {
            install_page(broker, arrival, staged,
                         scan_load(&page, &broker->arena, &site_page__descriptor));
            staging_save_site(broker, arrival->name, staged);
        }
        store_delete(broker->store, TABLE_STAGED_PAGES, page.key);
        return;
    }
    if (arrival_is_committed(arrival)) {
        install_finish(broker, arrival, staged);
        arrival->stage = ARRIVAL_STAGE__STAGE_DONE;
        staging_save_arrival(broker, arrival);
        if (arrival->token_key.len)
            log_line("site %s has moved here from another grid", arrival->name);
    } else if (!ledger_discard(broker->store, arrival->name, staged->kept_entries,
                               DISCARDED_ENTRIES_PER_STEP)) {
        return;
    }
    store_delete(broker->store, TABLE_STAGED_SITES, key_of_text(arrival->name));
}

static bool token_has_lapsed(struct broker *broker, const Arrival *arrival)
{
    const Principal *token =
        arrival->token_key.len
            ? member_by_transport_key(broker->store, &broker->arena, arrival->token_key.data)
            : NULL;

    return token && !invitation_is_usable(token, broker->now_us);
}

int64_t arrivals_step(struct broker *broker)
{
    int64_t next_us = NEVER_US;

    for (struct scan at = scan_from(broker->store, TABLE_STAGED_SITES, (struct key){0});
         scan_next(&at);) {
        Arrival *arrival = staging_load_arrival(broker, (const char *)at.key.bytes);

        if (arrival->stage < ARRIVAL_STAGE__STAGE_ABANDONED && token_has_lapsed(broker, arrival)) {
            arrival->stage = ARRIVAL_STAGE__STAGE_ABANDONED;
            staging_save_arrival(broker, arrival);
        }
        if (arrival->stage >= ARRIVAL_STAGE__STAGE_ABANDONED) {
            advance(broker, arrival);
            return broker->now_us;
        }
        next_us = arrival->token_key.len ? broker->now_us + TOKEN_CHECK_US : next_us;
    }
    return next_us;
}

bool arrivals_are_settled(struct store *store, const char *site, struct error *error)
{
    struct scan at =
        scan_prefix(store, TABLE_STAGED_SITES, site ? key_of_text(site) : (struct key){0});

    return !scan_next(&at) ||
           FAIL(error,
                "site %s has begun to move to this broker; its operator finishes that by running "
                "the same command again, or adds --cancel",
                (const char *)at.key.bytes);
}

bool arrival_is_of_first_site(struct store *store, const char *site)
{
    struct arena arena = {0};
    const Arrival *arrival =
        store_load(store, TABLE_ARRIVALS, key_of_text(site), &arena, &arrival__descriptor);
    bool is_first = arrival && arrival_is_committed(arrival) && !arrival->token_key.len;

    arena_free(&arena);
    return is_first;
}
