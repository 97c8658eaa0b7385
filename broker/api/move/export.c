#include "broker/api/move/export.h"

#include <string.h>

#include "broker/api/ledger_pages.h"
#include "broker/api/move/history.h"
#include "broker/core/model/run_times.h"
#include "broker/db/imported.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/site_rules.h"
#include "store/discovery.h"

enum {
    MOST_PRINCIPALS_READ = 1000 /* for one page, since most may be of other sites */
};

struct export
{
    struct broker *broker;
    struct arena *arena;
    const Principal *caller;
    const char *site;
    ExportCursor *cursor;
    SitePage page;
};

static bool has_money(struct broker *broker, const char *site)
{
    struct scan balances = scan_prefix(broker->store, TABLE_BALANCES, key_of_text(site));

    VEC_EACH (partition, site_rules_of(broker, site)->rules.partitions)
        if (partition->price)
            return true;
    return scan_next(&balances);
}

SiteHeader *export_header(struct broker *broker, const char *site)
{
    ARENA_NEW(&broker->arena, SiteHeader, header, SITE_HEADER__INIT);

    header->format = EXPORT_FORMAT;
    header->rules = blob_of_text(site_rules_export(broker, &broker->arena, site));
    header->currency = (char *)core_rules(broker->core)->currency;
    header->has_money = has_money(broker, site);
    header->last_job_id = broker->counters.last_job_id;
    header->sealing_key = store_load(broker->store, TABLE_SEALING_KEYS, key_of_text(site),
                                     &broker->arena, &sealing_key_record__descriptor);
    return header;
}

static void add_run_times(struct export *export, uint32_t user_id, MovedMember *member)
{
    struct scan at = scan_prefix(export->broker->store, TABLE_RUN_TIMES, key_of_id(user_id));

    member->run_times = ARENA_ARRAY(export->arena, NamedRunTimes *, MOST_NAMES_PER_USER);
    while (member->n_run_times < MOST_NAMES_PER_USER && scan_next(&at)) {
        ARENA_NEW(export->arena, NamedRunTimes, named, NAMED_RUN_TIMES__INIT);

        named->name_hash = (uint32_t)key_last_id(&at.key);
        named->times = scan_load(&at, export->arena, &run_times__descriptor);
        member->run_times[member->n_run_times++] = named;
    }
}

static MovedMember *describe_member(struct export *export, Principal *principal)
{
    ARENA_NEW(export->arena, MovedMember, member, MOVED_MEMBER__INIT);
    const struct node *node = core_node(export->broker->core, principal->id);

    if (node && !principal->status) {
        member->inventory =
            discovery_inventory(export->broker->store, export->arena, export->site, node->id);
        member->node = node->record;
    } else if (principal->id && !principal->status) {
        add_run_times(export, principal->id, member);
    }
    principal->id = 0;
    principal->claim = NULL;
    principal->site = principal->full_name = "";
    member->principal = principal;
    return member;
}

/* Each of these fills the page from the cursor on, and returns whether its part has more. */

static bool add_members(struct export *export)
{
    struct store *store = export->broker->store;
    uint32_t generation = site_load(store, export->arena, export->site)->generation;
    struct scan at = scan_from(store, TABLE_PRINCIPALS, key_of_bytes(export->cursor->key));
    SitePage *page = &export->page;
    size_t read = 0, claims = 0, bytes = 0;

    page->members = ARENA_ARRAY(export->arena, MovedMember *, EXPORT_PAGE_MEMBERS);
    while (scan_next(&at)) {
        if (read++ == MOST_PRINCIPALS_READ || page->n_members == EXPORT_PAGE_MEMBERS ||
            claims >= EXPORT_PAGE_CLAIMS || bytes >= EXPORT_PAGE_BYTES) {
            export->cursor->key = blob_copy(export->arena, blob_of(at.key.bytes, at.key.len));
            return true;
        }

        Principal *each = scan_load(&at, export->arena, &principal__descriptor);

        if (strcmp(each->site, export->site) != 0 || each->claim->role == ROLE__ROLE_SITE ||
            (!each->id && !invitation_is_usable(each, export->broker->now_us)))
            continue;
        /* Its certificate starts at a key that the site no longer has. */
        if (each->site_generation != generation) {
            page->members_left_behind += each->id && !each->status;
            continue;
        }
        claims += each->certificate->n_claims;
        page->members[page->n_members] = describe_member(export, each);
        bytes += moved_member__get_packed_size(page->members[page->n_members++]);
    }
    return false;
}

/* A page has one reservation, since that can name thousands of nodes. */
static bool add_reservation(struct export *export)
{
    struct broker *broker = export->broker;
    struct scan at =
        scan_from(broker->store, TABLE_RESERVATIONS, key_of_bytes(export->cursor->key));

    while (scan_next(&at)) {
        if (export->page.n_reservations) {
            export->cursor->key = blob_copy(export->arena, blob_of(at.key.bytes, at.key.len));
            return true;
        }

        Reservation *each = scan_load(&at, export->arena, &reservation__descriptor);

        if (!member_shares_site(export->caller, each->made_by) || each->end_us <= broker->now_us)
            continue;
        each->users =
            names_for_file(export->arena, site_rules_naming(broker, export->site), each->users);
        each->made_by = arena_strdup(export->arena, name_split(each->made_by).name);
        for (size_t i = 0; i < each->n_nodes; i++) {
            each->nodes[i]->node_id = 0;
            each->nodes[i]->name =
                arena_strdup(export->arena, name_split(each->nodes[i]->name).name);
        }
        export->page.reservations = arena_copy(export->arena, &each, sizeof(Reservation *));
        export->page.n_reservations = 1;
    }
    return false;
}

static bool add_ledger(struct export *export)
{
    SitePage *page = &export->page;
    size_t bytes = 0;
    blob entry;

    page->ledger = ARENA_ARRAY(export->arena, blob, EXPORT_PAGE_ROWS);
    while (store_get(export->broker->store, TABLE_LEDGER,
                     ledger_key(export->site, export->cursor->number + 1), &entry)) {
        if (page->n_ledger == EXPORT_PAGE_ROWS || bytes >= EXPORT_PAGE_BYTES)
            return true;
        page->ledger[page->n_ledger++] = blob_copy(export->arena, entry);
        bytes += entry.len;
        export->cursor->number++;
    }
    return false;
}

static bool add_former_usage(struct export *export)
{
    export->page.usage = former_usage_page(export->broker->store, export->arena, export->site,
                                           ++export->cursor->number);
    return export->page.usage != NULL;
}

static bool add_usage(struct export *export)
{
    export->page.usage = history_export(export->broker, export->caller, export->cursor);
    return export->cursor->number != 0;
}

static bool add_former_debts(struct export *export)
{
    export->page.debts = former_debts_page(export->broker->store, export->arena, export->site,
                                           ++export->cursor->number);
    return export->page.debts != NULL;
}

/* Even a site that has lent nothing gets a page, which tells its key. */
static bool add_debts(struct export *export)
{
    ExportCursor *cursor = export->cursor;
    struct scan at = scan_from(export->broker->store, TABLE_SITES, key_of_bytes(cursor->key));

    if (!scan_next(&at))
        return false;

    const char *lender = arena_strdup(export->arena, (const char *)at.key.bytes);
    LedgerPage *debts = export->page.debts =
        strcmp(lender, export->site) == 0
            ? NULL
            : ledger_borrowed_page(export->broker, export->site, lender, MAX(cursor->number, 1));

    cursor->number = debts && !debts->last ? debts->next_number : 0;
    if (!cursor->number && !scan_next(&at))
        return false;
    cursor->key = blob_copy(export->arena, blob_of(at.key.bytes, at.key.len));
    return true;
}

/* A reservation needs its nodes, so the members come first. */
static bool (*const parts[])(struct export *export) = {
    add_members, add_reservation,  add_ledger, add_former_usage,
    add_usage,   add_former_debts, add_debts,
};

ExportPage *export_page(struct broker *broker, const Principal *caller, blob cursor)
{
    struct arena *arena = &broker->arena;
    struct export export = {broker,
                            arena,
                            caller,
                            caller->site,
                            codec_unpack(arena, &export_cursor__descriptor, cursor),
                            SITE_PAGE__INIT};
    ARENA_NEW(arena, ExportPage, out, EXPORT_PAGE__INIT);

    if (!export.cursor || export.cursor->part >= ARRAY_LEN(parts) ||
        export.cursor->key.len > STORE_KEY_MOST_BYTES)
        return NULL;
    /* Each page costs a commit, so the parts that a site does not have get none. */
    while (!parts[export.cursor->part](&export)) {
        uint32_t next = export.cursor->part + 1;

        *export.cursor = (ExportCursor)EXPORT_CURSOR__INIT;
        export.cursor->part = next;
        if (next == ARRAY_LEN(parts) || site_page__get_packed_size(&export.page))
            break;
    }
    out->page = codec_pack(arena, &export.page);
    if (export.cursor->part < ARRAY_LEN(parts))
        out->next_cursor = codec_pack(arena, export.cursor);
    return out;
}
