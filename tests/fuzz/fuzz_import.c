/*
 * Moves any site into a grid that has a site of its own. The input is an ArrivalRequest with a
 * header and a page. Another lab can sign what it likes, so this signs the input's members and
 * chains its ledger. The broker must then serve the site, restart, and leave its own site alone.
 */
#include <string.h>

#include "base/clock.h"
#include "broker/api/move/arrival.h"
#include "broker/api/move/export.h"
#include "broker/api/move/history.h"
#include "broker/api/move/staging.h"
#include "broker/db/ledger.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/recover.h"
#include "broker/routes.h"
#include "broker/service/effects.h"
#include "proto/auth/move_notice.h"
#include "proto/auth/site_policy.h"
#include "tests/fuzz/samples.h"

#define NOW_US (1800000000 * SECOND_US)
enum {
    MOST_MEMBERS = 8 /* since signing is slow */
};

static MovedMember *sample_member(struct arena *arena, Role role, const char *name, uint8_t seed)
{
    ARENA_NEW(arena, MovedMember, member, MOVED_MEMBER__INIT);
    ARENA_NEW(arena, Principal, principal, PRINCIPAL__INIT);
    struct keys keys;

    keys_from_seed(&keys, (uint8_t[KEY_BYTES]){seed});

    Claim claim = claim_make(role, name, &keys);

    principal->claim = codec_clone(arena, &claim);
    member->principal = principal;
    return member;
}

static void seed_site(struct arena *arena, const SitePage *page)
{
    SiteHeader header = SITE_HEADER__INIT;
    ExportPage sent = EXPORT_PAGE__INIT;
    ArrivalRequest request = ARRIVAL_REQUEST__INIT;

    header.rules = blob_of_text("[partition p]\nprice = 2\n[group g]\nmembers = kim, a@home\n");
    header.last_job_id = 7;
    sent.page = codec_pack(arena, page);
    request.header = codec_pack(arena, &header);
    request.page = &sent;
    seed_bytes(codec_pack(arena, &request));
}

static void seed_members(struct arena *arena)
{
    MovedMember *members[] = {sample_member(arena, ROLE__ROLE_WORKER, "n", 21),
                              sample_member(arena, ROLE__ROLE_USER, "kim", 22),
                              sample_member(arena, ROLE__ROLE_USER, "kim", 23),
                              sample_member(arena, ROLE__ROLE_USER, "lee", 24)};
    Inventory inventory = INVENTORY__INIT;
    ModelRunTime model = {PROTOBUF_C_MESSAGE_INIT(&model_run_time__descriptor), "a100", 5, 2};
    RunTimes times = {PROTOBUF_C_MESSAGE_INIT(&run_times__descriptor), 1,
                      (ModelRunTime *[]){&model}, NOW_US};
    NamedRunTimes named = {PROTOBUF_C_MESSAGE_INIT(&named_run_times__descriptor), 9, &times};
    NodeRecord node = NODE_RECORD__INIT;
    ReservedNode part = {PROTOBUF_C_MESSAGE_INIT(&reserved_node__descriptor), 1, "n", 1, "a100"};
    Reservation reservation = {PROTOBUF_C_MESSAGE_INIT(&reservation__descriptor),
                               "talk",
                               "kim,a@home",
                               1,
                               2 * NOW_US,
                               2,
                               (ReservedNode *[]){&part, &part},
                               "olga"};
    SitePage page = SITE_PAGE__INIT;

    REQUIRE(inventory_declare(arena, &(struct declaration){"a100:2", "8", "64G"}, &inventory,
                              &(struct error){""}));
    inventory.gpus[0]->uuid = "a";
    inventory.gpus[1]->uuid = "b";
    node.drained_by = "olga";
    members[0]->inventory = &inventory;
    members[0]->node = &node;
    members[1]->principal->status = MEMBER_STATUS__MEMBER_STATUS_REPLACED;
    members[2]->run_times = (NamedRunTimes *[]){&named};
    members[2]->n_run_times = 1;
    members[3]->principal->claim->invitation = true;
    members[3]->principal->claim->uses = 1;
    members[3]->principal->claim->expires_us = 2 * NOW_US;
    page.members = members;
    page.n_members = ARRAY_LEN(members);
    page.reservations = (Reservation *[]){&reservation};
    page.n_reservations = 1;
    seed_site(arena, &page);
}

static void seed_history(struct arena *arena)
{
    LedgerEntry own = LEDGER_ENTRY__INIT, lent = LEDGER_ENTRY__INIT;
    Terms terms = TERMS__INIT;
    JobRecord record = JOB_RECORD__INIT;
    UsageRow row = USAGE_ROW__INIT;
    UsagePage rows = USAGE_PAGE__INIT;
    FormerUsage usage = {PROTOBUF_C_MESSAGE_INIT(&former_usage__descriptor),
                         key_blob(sample_keys(SAMPLE_USER)->public), &rows};
    LedgerPage debts = LEDGER_PAGE__INIT;
    SitePage page = SITE_PAGE__INIT;

    own.account = row.user = "kim";
    lent.account = terms.account = "a@home";
    lent.borrower = debts.lender = row.site = "home";
    own.amount = own.balance = lent.amount = lent.balance = 5;
    record.terms = &terms;
    row.node = "n";
    row.record = &record;
    row.signer = 1;
    rows.rows = (UsageRow *[]){&row};
    rows.signers = (Certificate *[]){sample_certificate(arena)};
    rows.n_rows = rows.n_signers = 1;
    debts.broker_key = debts.lender_key = usage.broker_key;
    page.ledger = (blob[]){codec_pack(arena, &own), codec_pack(arena, &lent)};
    page.n_ledger = 2;
    page.usage = &usage;
    page.debts = &debts;
    seed_site(arena, &page);
}

void fuzz_seeds(struct arena *arena)
{
    seed_members(arena);
    seed_history(arena);
}

/* What does not depend on the input is signed only once. */
static struct {
    struct arena arena;
    Certificate *root, *olga;
    SignedSitePolicy *site_policy;
    MoveNotice *notice;
    Principal *token, *host;
} signed_parts;

static Principal *principal_of(struct arena *arena, const Claim *claim, const char *site)
{
    ARENA_NEW(arena, Principal, principal, PRINCIPAL__INIT);

    principal->claim = codec_clone(arena, claim);
    principal->site = (char *)site;
    principal->certificate = sample_certificate(arena);
    return principal;
}

static void sign_parts(struct arena *arena)
{
    const struct keys *site = sample_keys(SAMPLE_SITE), *own = sample_keys(SAMPLE_OPERATOR);
    Claim root = claim_make(ROLE__ROLE_SITE, "lab", site);
    Claim olga = claim_make(ROLE__ROLE_OPERATOR, "olga", own);
    Claim alice = claim_make(ROLE__ROLE_USER, "alice", sample_keys(SAMPLE_USER));
    Claim token = claim_make(ROLE__ROLE_USER, "lab", sample_keys(SAMPLE_INVITATION));
    ARENA_NEW(arena, SignedSitePolicy, signed_policy, SIGNED_SITE_POLICY__INIT);
    SitePolicy policy = SITE_POLICY__INIT;
    Membership membership = MEMBERSHIP__INIT;

    signed_parts.root = certificate_extend(arena, NULL, site, &root);
    signed_parts.olga = certificate_extend(arena, signed_parts.root, site, &olga);
    policy.broker_key = key_blob(sample_keys(SAMPLE_BROKER)->public);
    policy.version = 1;
    signed_policy->site_policy = signed_make(arena, own, PURPOSE_SITE_POLICY, &policy);
    membership.certificate = signed_policy->signer = signed_parts.olga;
    signed_parts.site_policy = signed_policy;
    membership.grid = sample_grid(arena);
    membership.grid->broker_key = root.key;
    signed_parts.notice = move_notice_sign(
        arena, &(struct member){.keys = *own, .membership = &membership}, sample_grid(arena), NULL);
    token.role = ROLE__ROLE_SITE;
    token.invitation = true;
    token.uses = 1;
    token.expires_us = 2 * NOW_US;
    signed_parts.token = principal_of(arena, &token, "lab");
    signed_parts.host = principal_of(arena, &alice, "home");
    signed_parts.host->id = 1;
}

/* Signs the members, adds the site's operator, and chains the ledger. */
static void complete_page(struct arena *arena, SitePage *page)
{
    MovedMember **members = ARENA_ARRAY(arena, MovedMember *, MOST_MEMBERS + 1);
    struct hash previous = {0};

    members[0] = sample_member(arena, ROLE__ROLE_OPERATOR, "olga", 0);
    members[0]->principal->certificate = signed_parts.olga;
    page->n_members = MIN(page->n_members, MOST_MEMBERS);
    for (size_t i = 0; i < page->n_members; i++) {
        Principal *each = (members[i + 1] = page->members[i])->principal;

        if (each && each->claim && !each->certificate)
            each->certificate =
                certificate_extend(arena, signed_parts.root, sample_keys(SAMPLE_SITE), each->claim);
    }
    page->members = members;
    page->n_members++;
    for (size_t i = 0; i < page->n_ledger; i++) {
        LedgerEntry *entry = codec_unpack(arena, &ledger_entry__descriptor, page->ledger[i]);

        if (entry && !entry->number) {
            entry->number = i + 1;
            entry->previous_hash = blob_of(previous.bytes, HASH_BYTES);
            page->ledger[i] = codec_pack(arena, entry);
        }
        previous = hash_of(PURPOSE_LEDGER, page->ledger[i]);
    }
}

static void boot(struct broker *broker, struct store *store)
{
    *broker = (struct broker){
        .keys = *sample_keys(SAMPLE_BROKER), .address = "", .now_us = NOW_US, .store = store};
    config_load(NULL, &broker->config, &(struct error){""});
    broker_recover(broker);
}

static void read_site(struct broker *broker, struct arena *arena)
{
    const struct keys *keys = sample_keys(SAMPLE_OPERATOR);
    const Principal *olga = member_by_transport_key(broker->store, arena, keys->transport_public);
    struct route route = {.fd = 1};
    UsageQuery usage = USAGE_QUERY__INIT;
    LedgerQuery balances = LEDGER_QUERY__INIT, entries = balances, former = balances;
    const Message *requests[] = {
        EMPTY_MESSAGE(HELLO, hello),
        EMPTY_MESSAGE(LIST_NODES, list_nodes),
        EMPTY_MESSAGE(LIST_SITES, list_sites),
        EMPTY_MESSAGE(LIST_RESERVATIONS, list_reservations),
        MESSAGE_OF(LIST_GPUS, list_gpus, &(GpuQuery)GPU_QUERY__INIT),
        MESSAGE_OF(LIST_USERS, list_users, &(UserQuery)USER_QUERY__INIT),
        MESSAGE_OF(READ_USAGE, read_usage, &usage),
        MESSAGE_OF(READ_LEDGER, read_ledger, &balances),
        MESSAGE_OF(READ_LEDGER, read_ledger, &entries),
        MESSAGE_OF(READ_LEDGER, read_ledger, &former),
    };

    entries.from_number = former.former_page = 1;
    usage.from_id = HISTORY_FIRST_ID + 1;
    memcpy(route.transport_key, keys->transport_public, KEY_BYTES);

    struct session *session = session_open(&broker->sessions, &route, &broker->keys, olga);

    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        broker_handle(broker, session, requests[i]);
    for (blob cursor = {0}; (cursor = export_page(broker, olga, cursor)->next_cursor).len;)
        continue;
}

/* Returns whether the broker has taken the site. */
static bool move_in(struct broker *broker, ArrivalRequest *request)
{
    static const ArrivalStep steps[] = {ARRIVAL_STEP__ARRIVAL_BEGIN, ARRIVAL_STEP__ARRIVAL_PAGE,
                                        ARRIVAL_STEP__ARRIVAL_COMMIT,
                                        ARRIVAL_STEP__ARRIVAL_ABANDON};

    request->move_id = blob_of(broker->keys.public, NONCE_BYTES);
    request->notice = signed_parts.notice;
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        request->step = steps[i];
        arrival_answer(broker, (struct arrival_sender){"lab", signed_parts.token}, request);
    }
    while (arrivals_step(broker) != NEVER_US)
        broker_apply(broker);
    return arrival_is_committed(staging_load_arrival(broker, "lab"));
}

void fuzz_one(struct arena *arena, blob input)
{
    ArrivalRequest *request = codec_unpack(arena, &arrival_request__descriptor, input);
    SiteHeader *header = request && request->page
                             ? codec_unpack(arena, &site_header__descriptor, request->header)
                             : NULL;
    SitePage *page =
        header ? codec_unpack(arena, &site_page__descriptor, request->page->page) : NULL;
    Counters counters = COUNTERS__INIT;
    struct broker broker;

    if (!page)
        return;
    if (!signed_parts.root)
        sign_parts(&signed_parts.arena);
    header->site_claim = signed_parts.root->claims[0];
    header->site_policy = signed_parts.site_policy;
    request->header = codec_pack(arena, header);
    complete_page(arena, page);
    request->page->page = codec_pack(arena, page);

    struct store *store = store_open("broker", &broker_schema, NULL);

    counters.last_member_id = 1;
    meta_save_counters(store, &counters);
    site_save(store, "home", &(SiteRecord)SITE_RECORD__INIT);
    member_add(store, signed_parts.host);
    member_save(store, signed_parts.token);
    boot(&broker, store);

    bool has_come = move_in(&broker, request);

    for (int boots = 0; boots < 2; boots++) {
        if (boots)
            boot(&broker, store);
        core_schedule(broker.core, NOW_US);
        broker_apply(&broker);
        if (has_come)
            read_site(&broker, arena);
        broker_free(&broker);
    }
    REQUIRE(has_come == site_exists(store, "lab"));
    REQUIRE(has_come || !ledger_head(store, "lab").number);
    REQUIRE(!ledger_head(store, "home").number);
    REQUIRE(blob_equal(
        codec_pack(arena, member_by_name(store, arena, "home", ROLE__ROLE_USER, "alice")),
        codec_pack(arena, signed_parts.host)));
    store_close(store);
}
