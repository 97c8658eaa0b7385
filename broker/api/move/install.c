#include "broker/api/move/install.h"

#include <string.h>

#include "base/log.h"
#include "broker/api/move/history.h"
#include "broker/api/move/import.h"
#include "broker/db/imported.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/service/events.h"
#include "broker/service/ledger.h"
#include "broker/service/loans.h"
#include "broker/service/site_rules.h"
#include "proto/auth/sealing_key.h"
#include "proto/auth/site_policy.h"
#include "store/discovery.h"

/* Another lab cannot push this grid's job ids beyond this. */
#define MOST_TAKEN_JOB_ID UINT64_C(1000000000)

struct install {
    struct broker *broker;
    const char *name;
    const SiteRecord *site;
    const SitePolicy *site_policy;
};

static Claim *site_claim_of(struct broker *broker, const Arrival *arrival)
{
    return codec_unpack(&broker->arena, &claim__descriptor, arrival->site_claim->body);
}

void install_begin(struct broker *broker, const Arrival *arrival)
{
    SiteRecord site = SITE_RECORD__INIT;

    if (site_exists(broker->store, arrival->name))
        return;
    site.key = site_claim_of(broker, arrival)->key;
    site.is_invited = arrival->token_key.len != 0;
    site.revoked = true;
    site_save(broker->store, arrival->name, &site);
    site_rules_note_site(broker);
}

static bool is_revoked(const SitePolicy *site_policy, blob key)
{
    for (size_t i = 0; i < site_policy->n_revoked; i++)
        if (blob_equal(site_policy->revoked[i]->key, key))
            return true;
    return false;
}

static char *own_full_name(const struct install *install, const char *name)
{
    const char *plain = arena_strdup(&install->broker->arena, name_split(name).name);

    return *plain && install->site->is_invited
               ? arena_printf(&install->broker->arena, "%s@%s", plain, install->name)
               : (char *)plain;
}

static void install_node(const struct install *install, const Principal *worker,
                         const MovedMember *moved)
{
    struct broker *broker = install->broker;
    NodeRecord record = NODE_RECORD__INIT;

    record.drained_by = own_full_name(install, moved->node->drained_by);
    record.lost_by = own_full_name(install, moved->node->lost_by);
    record.drain_reason = moved->node->drain_reason;
    record.drain_changed_us = moved->node->drain_changed_us;
    /* It has run nothing here that a restore could have lost. */
    record.epoch = core_totals(broker->core).epoch;
    discovery_update(broker->store, install->name, worker->id, moved->inventory);
    store_save(broker->store, TABLE_NODE_RECORDS, key_of_id(worker->id), &record);
    core_put_node(broker->core, worker->id, member_name(worker), install->name, moved->inventory);
    core_restore_node(broker->core, worker->id, &record);
}

/* A user who has been here before keeps what this broker has learned. */
static void install_run_times(struct broker *broker, uint32_t user_id, const MovedMember *moved)
{
    struct scan known = scan_prefix(broker->store, TABLE_RUN_TIMES, key_of_id(user_id));

    if (scan_next(&known))
        return;
    for (size_t i = 0; i < moved->n_run_times; i++) {
        const NamedRunTimes *each = moved->run_times[i];
        struct key key = key_of_ids(user_id, each->name_hash);

        if (store_has(broker->store, TABLE_RUN_TIMES, key))
            continue;
        store_save(broker->store, TABLE_RUN_TIMES, key, each->times);
        core_restore_run_times(broker->core, user_id, each->name_hash, each->times);
    }
}

/*
 * The keys of one name come in any order. The name goes to the one that can connect, and otherwise
 * to a revoked one before a replaced one. All keys of a person share an id, as when they joined.
 */
static void save_member(const struct install *install, Principal *member, const Principal *same_key)
{
    struct broker *broker = install->broker;
    const Claim *claim = member->claim;
    Principal *holder =
        member_by_name(broker->store, &broker->arena, install->name, claim->role, claim->name);
    bool is_person = claim->role != ROLE__ROLE_WORKER;
    bool holds_name = !holder || !member->status ||
                      holder->site_generation != member->site_generation ||
                      holder->status == MEMBER_STATUS__MEMBER_STATUS_REPLACED;

    member->id = same_key              ? same_key->id
                 : holder && is_person ? holder->id
                                       : ++broker->counters.last_member_id;
    if (holder && holds_name && !holder->status &&
        !blob_equal(holder->claim->transport_key, claim->transport_key)) {
        holder->status = MEMBER_STATUS__MEMBER_STATUS_REPLACED;
        member_save(broker->store, holder);
    }
    (holds_name ? member_add : member_save)(broker->store, member);
    if (!is_person)
        store_put(broker->store, TABLE_MEMBERS, key_of_id(member->id), claim->transport_key);
}

static void install_member(const struct install *install, const MovedMember *moved)
{
    struct broker *broker = install->broker;
    Principal member = *moved->principal;
    const Claim *claim = member.claim;
    const Principal *same_key =
        member_by_transport_key(broker->store, &broker->arena, claim->transport_key.data);
    struct identity identity;
    struct error error;

    /* The members of an earlier stay that have not come back keep the earlier generation. */
    member.site_generation = install->site->generation + 1;
    /* The key may have joined since its page was checked, or be in the export twice. */
    if (!import_key_is_free(broker, install->name, claim, &error) ||
        (same_key && same_key->site_generation == member.site_generation))
        return;
    member.base.n_unknown_fields = 0;
    member.id = member.move_count = 0;
    member.site = (char *)install->name;
    member.full_name =
        install->site->is_invited && !claim->invitation ? own_full_name(install, claim->name) : "";
    if (is_revoked(install->site_policy, claim->key))
        member.status = MEMBER_STATUS__MEMBER_STATUS_REVOKED;
    if (claim->invitation) {
        member_save(broker->store, &member);
        return;
    }
    save_member(install, &member, same_key);
    if (member.status)
        return;
    if (moved->inventory) {
        install_node(install, &member, moved);
    } else if (claim->role != ROLE__ROLE_WORKER &&
               certificate_read(&broker->arena, member.certificate, &identity, &error)) {
        core_set_user_local(broker->core, member.id, identity.is_local);
        install_run_times(broker, member.id, moved);
    }
}

/* All sites' reservations share one set of names, so one whose name is taken gets a number. */
static void install_reservation(const struct install *install, Reservation *reservation)
{
    struct broker *broker = install->broker;
    const char *wanted = reservation->name;
    size_t kept = 0;

    for (unsigned number = 2;
         store_has(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name)); number++)
        reservation->name = arena_printf(&broker->arena, "%.50s-%u", wanted, number);
    for (size_t i = 0; i < reservation->n_nodes; i++) {
        ReservedNode *part = reservation->nodes[i];
        const Principal *worker = member_by_name(broker->store, &broker->arena, install->name,
                                                 ROLE__ROLE_WORKER, part->name);

        if (!worker || !core_node(broker->core, worker->id))
            continue;
        part->node_id = worker->id;
        part->name = member_name(worker);
        reservation->nodes[kept++] = part;
    }
    reservation->n_nodes = kept;
    reservation->made_by = own_full_name(install, reservation->made_by);
    reservation->users = names_for_grid(&broker->arena, site_rules_naming(broker, install->name),
                                        reservation->users);
    store_save(broker->store, TABLE_RESERVATIONS, key_of_text(reservation->name), reservation);
    core_add_reservation(broker->core, reservation);
}

void install_page(struct broker *broker, const Arrival *arrival, StagedSite *staged,
                  const SitePage *page)
{
    struct install install = {broker, arrival->name,
                              site_load(broker->store, &broker->arena, arrival->name),
                              site_policy_read(&broker->arena, staged->header->site_policy)};
    blob own_key = key_blob(broker->keys.public);

    for (size_t i = 0; i < page->n_members; i++)
        install_member(&install, page->members[i]);
    meta_save_counters(broker->store, &broker->counters);
    for (size_t i = 0; i < page->n_reservations; i++)
        install_reservation(&install, page->reservations[i]);
    /*
     * This broker still has what happened during an earlier stay of the site. The other pages take
     * the place of those that the site had brought then, all of which it brings again.
     */
    if (page->usage && !blob_equal(page->usage->broker_key, own_key))
        store_save(broker->store, TABLE_FORMER_USAGE,
                   imported_key(arrival->name, ++staged->usage_pages), page->usage);
    if (page->debts && !blob_equal(page->debts->broker_key, own_key))
        store_save(broker->store, TABLE_FORMER_DEBTS,
                   imported_key(arrival->name, ++staged->debt_pages), page->debts);
}

/* A new job must not get the id of an old one, whose output file it would overwrite. */
static void raise_job_ids(struct broker *broker, const SiteRecord *site, uint64_t last_job_id)
{
    if (last_job_id <= (site->is_invited ? MOST_TAKEN_JOB_ID : HISTORY_FIRST_ID / 2))
        broker->counters.last_job_id = MAX(broker->counters.last_job_id, last_job_id);
    meta_save_counters(broker->store, &broker->counters);
}

void install_finish(struct broker *broker, const Arrival *arrival, const StagedSite *staged)
{
    const SiteHeader *header = staged->header;
    const SealingKeyRecord *sealing = header->sealing_key;
    const char *name = arrival->name;
    SiteRecord *site = site_load(broker->store, &broker->arena, name);
    struct rules_text rules = {"the site's rules", header->rules,
                               "the grid that the site was in before"};
    struct error error;

    site->key = site_claim_of(broker, arrival)->key;
    site->generation++;
    site->revoked = false;
    site->site_policy = header->site_policy;
    site->sealing_key = sealing_key_read(&broker->arena, sealing ? sealing->newest : NULL)->key;
    site->arrival = arrival->notice;
    site->departure = NULL;
    site_save(broker->store, name, site);
    store_delete(broker->store, TABLE_CLOSURES, key_of_text(name));
    if (sealing)
        store_save(broker->store, TABLE_SEALING_KEYS, key_of_text(name), sealing);
    else
        store_delete(broker->store, TABLE_SEALING_KEYS, key_of_text(name));
    if (!site_rules_load(broker, name, rules, NULL, &error))
        log_line("site %s must load its rules again: %s", name, error.text);
    raise_job_ids(broker, site, header->last_job_id);
    ledger_end_import(broker->store, name, staged->kept_entries, broker->now_us,
                      "the site has moved to another broker");
    ledger_load_balances(broker, name);
    loans_apply(broker);
    event_log_post(broker, NULL,
                   EVENT_PARTS(arena_printf(&broker->arena, "site %s has moved here", name)));
}
