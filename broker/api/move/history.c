#include "broker/api/move/history.h"

#include <string.h>

#include "broker/api/move/export.h"
#include "broker/api/usage_pages.h"
#include "broker/db/imported.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"

/* Takes the site's own name, and which site is the first, out of the row. */
static void make_portable(struct broker *broker, const char *site, UsageRow *row)
{
    struct arena *arena = &broker->arena;
    Terms *terms = row->record->terms;

    row->user = arena_strdup(arena, name_split(row->user).name);
    row->node = arena_strdup(arena, name_split(row->node).name);
    row->user_site = strcmp(row->user_site, site) == 0 ? "" : row->user_site;
    row->site = strcmp(row->site, site) == 0 ? "" : row->site;
    if (terms)
        terms->account = arena_strdup(
            arena, name_to_local(terms->account, site, ledger_first_site(broker)).text);
}

static char *full_name(struct broker *broker, const char *name, const char *site)
{
    return !*name || strcmp(site, ledger_first_site(broker)) == 0
               ? (char *)name
               : arena_printf(&broker->arena, "%s@%s", name, site);
}

static void make_native(struct broker *broker, const char *site, UsageRow *row)
{
    Terms *terms = row->record->terms;

    row->user_site = *row->user_site ? row->user_site : (char *)site;
    row->site = *row->site ? row->site : (char *)site;
    row->user = full_name(broker, row->user, row->user_site);
    row->node = full_name(broker, row->node, row->site);
    row->is_imported = true;
    if (terms)
        terms->account = arena_strdup(
            &broker->arena, name_to_grid(terms->account, site, ledger_first_site(broker)).text);
}

/* Adds the row to `page`, with its signer from `source`. Returns by how many bytes that grows. */
static size_t add_row(UsagePage *page, const UsagePage *source, UsageRow *row)
{
    Certificate *signer = row->signer ? source->signers[row->signer - 1] : NULL;
    size_t bytes = usage_row__get_packed_size(row), place = 0;

    page->rows[page->n_rows++] = row;
    if (!signer)
        return bytes;
    while (place < page->n_signers && page->signers[place] != signer)
        place++;
    row->signer = (uint32_t)place + 1;
    if (place < page->n_signers)
        return bytes;
    page->signers[page->n_signers++] = signer;
    return bytes + certificate__get_packed_size(signer);
}

static UsagePage *page_with_room_for(struct arena *arena, const UsagePage *source)
{
    ARENA_NEW(arena, UsagePage, page, USAGE_PAGE__INIT);

    page->rows = ARENA_ARRAY(arena, UsageRow *, source->n_rows);
    page->signers = ARENA_ARRAY(arena, Certificate *, source->n_signers);
    return page;
}

FormerUsage *history_export(struct broker *broker, const Principal *caller, ExportCursor *cursor)
{
    ARENA_NEW(&broker->arena, FormerUsage, usage, FORMER_USAGE__INIT);
    UsageQuery query = USAGE_QUERY__INIT;
    size_t jobs_read, bytes = 0;

    query.from_id = cursor->number;
    query.for_audit = true;

    const UsagePage *source = usage_page(broker, caller, &query, &jobs_read);
    UsagePage *page = usage->page = page_with_room_for(&broker->arena, source);
    /* A page can end within a job, and the next one then skips the rows that it had of that job. */
    uint32_t skipped = cursor->attempts, of_job = 0;

    usage->broker_key = key_blob(broker->keys.public);
    cursor->number = source->next_id;
    cursor->attempts = 0;
    for (size_t i = 0; i < source->n_rows; i++) {
        UsageRow *row = source->rows[i];

        of_job = i && source->rows[i - 1]->job_id == row->job_id ? of_job + 1 : 0;
        if (i < skipped)
            continue;
        if (page->n_rows == EXPORT_PAGE_ROWS || bytes >= EXPORT_PAGE_BYTES) {
            cursor->number = row->job_id;
            cursor->attempts = of_job;
            break;
        }
        make_portable(broker, caller->site, row);
        bytes += add_row(page, source, row);
    }
    return page->n_rows ? usage : NULL;
}

uint64_t history_next_id(struct broker *broker, const char *site, uint64_t pages)
{
    struct scan next = scan_prefix(broker->store, TABLE_FORMER_USAGE, key_of_text(site));

    /* A repair can have removed a page, so this looks past a gap. */
    next.key = imported_key(site, pages + 1);
    return scan_next(&next) ? HISTORY_FIRST_ID + key_last_id(&next.key) : 0;
}

/* Accounts at the former grid's other sites are unknown here, so they open no row to a user. */
static bool is_open_to(struct broker *broker, const Principal *caller, const UsageRow *row)
{
    return caller->claim->role == ROLE__ROLE_OPERATOR ||
           strcmp(row->user, member_name(caller)) == 0 ||
           (strcmp(row->site, caller->site) == 0 && usage_is_open_to(broker, caller, row));
}

UsagePage *history_page(struct broker *broker, const Principal *caller, const UsageQuery *query,
                        size_t *rows_read)
{
    uint64_t number = query->from_id - HISTORY_FIRST_ID;
    const FormerUsage *stored =
        former_usage_page(broker->store, &broker->arena, caller->site, number);
    const UsagePage *source = stored ? stored->page : &(UsagePage)USAGE_PAGE__INIT;
    UsagePage *page = page_with_room_for(&broker->arena, source);

    for (size_t i = 0; i < source->n_rows; i++) {
        UsageRow *row = source->rows[i];

        make_native(broker, caller->site, row);
        if (usage_is_asked_for(broker->store, query, caller, row) &&
            is_open_to(broker, caller, row))
            add_row(page, source, row);
    }
    *rows_read = source->n_rows;
    page->next_id = history_next_id(broker, caller->site, number);
    page->now_us = broker->now_us;
    page->currency = (char *)core_rules(broker->core)->currency;
    return page;
}
