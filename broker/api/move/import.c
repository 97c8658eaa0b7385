#include "broker/api/move/import.h"

#include <string.h>

#include "base/lists.h"
#include "broker/api/move/export.h"
#include "broker/config/site_file.h"
#include "broker/core/model/run_times.h"
#include "broker/db/members.h"
#include "broker/service/job_credentials.h"
#include "broker/service/nodes.h"
#include "broker/service/reservations.h"
#include "proto/auth/sealing_key.h"
#include "proto/auth/site_policy.h"
#include "proto/model/inventory.h"

enum {
    PRINCIPAL_MOST_BYTES = 256 * 1024,
    /* A reservation's list of users grows when their sites' names are added to it. */
    USERS_MOST_BYTES = 8 * RESERVATION_LIST_MOST_BYTES
};

/* Only the first claim has the site's name, and no later signature covers it. */
static void rename_site(Certificate *certificate, Signed *site_claim)
{
    if (certificate && certificate->n_claims)
        certificate->claims[0] = site_claim;
}

static bool sealing_key_is_genuine(struct arena *arena, SignedSealingKey *statement,
                                   const SiteHeader *header, blob site_key, struct error *error)
{
    if (!statement)
        return true;
    rename_site(statement->signer, header->site_claim);
    return sealing_key_verify(arena, statement, site_key, error) != NULL;
}

static bool rules_are_valid(const SiteHeader *header, struct arena *arena, const char *site,
                            struct error *error)
{
    return site_file_rename(arena, header->rules, site, site, NULL, error) != NULL;
}

bool import_check_currency(struct broker *broker, const SiteHeader *header, struct error *error)
{
    const char *here = core_rules(broker->core)->currency;

    if (!header->has_money || strcmp(header->currency, here) == 0)
        return true;
    return FAIL(error,
                "your site's prices and balances are in %s, and that grid's are in %s; convert "
                "them in your rules and with 'gpool admin credit', %s%s under [grid], reload, "
                "and run the command again",
                *header->currency ? header->currency : "no named currency",
                *here ? here : "no named currency", *here ? "set currency = " : "remove currency",
                here);
}

Claim *import_check_header(struct broker *broker, SiteHeader *header, bool is_first_site,
                           struct error *error)
{
    struct arena *arena = &broker->arena;
    SealingKeyRecord *sealing = header ? header->sealing_key : NULL;
    struct identity signer;

    if (header && header->format > EXPORT_FORMAT) {
        error_set(error, "the site comes from a newer gpool than this broker's; upgrade it first");
        return NULL;
    }
    if (!header || !header->site_claim || !header->site_policy ||
        !header->site_policy->site_policy || !text_fits(header->currency, NAME_MAX_BYTES) ||
        (sealing && !sealing->newest)) {
        error_set(error, "the description of the site is malformed");
        return NULL;
    }
    rename_site(header->site_policy->signer, header->site_claim);

    bool is_sound =
        certificate_verify(arena, header->site_policy->signer, &signer, error) &&
        site_policy_verify(arena, header->site_policy, signer.site->key,
                           key_blob(broker->keys.public), &signer, error) &&
        (!sealing ||
         (sealing_key_is_genuine(arena, sealing->newest, header, signer.site->key, error) &&
          sealing_key_is_genuine(arena, sealing->missed, header, signer.site->key, error))) &&
        rules_are_valid(header, arena, signer.site->name, error) &&
        (is_first_site || import_check_currency(broker, header, error));

    return is_sound ? signer.site : NULL;
}

bool import_key_is_free(struct broker *broker, const char *site, const Claim *claim,
                        struct error *error)
{
    const Principal *known = job_credentials_principal(broker, claim->transport_key.data);

    if (!known)
        return true;

    const Claim *held = known->claim;

    return (strcmp(known->site, site) == 0 && held->role != ROLE__ROLE_SITE &&
            blob_equal(held->key, claim->key) && strcmp(held->name, claim->name) == 0 &&
            held->invitation == claim->invitation &&
            (held->role == ROLE__ROLE_WORKER) == (claim->role == ROLE__ROLE_WORKER)) ||
           FAIL(error,
                "the key of %s %s already belongs to someone in that grid; revoke them, and invite "
                "them again after the move",
                role_name(claim->role), *claim->name ? claim->name : "(an open invitation)");
}

static bool node_is_sound(const MovedMember *member, struct error *error)
{
    const NodeRecord *node = member->node;

    if (!member->inventory)
        return true;
    if (member->principal->claim->role != ROLE__ROLE_WORKER || member->principal->claim->invitation)
        return FAIL(error, "only a worker can have a node");
    /* A node has an empty inventory after a revocation of its site, and can after a restore. */
    return (!inventory__get_packed_size(member->inventory) ||
            inventory_validate(member->inventory, error)) &&
           ((node && text_fits(node->drained_by, FULL_NAME_MAX_BYTES) &&
             text_fits(node->lost_by, FULL_NAME_MAX_BYTES) &&
             text_fits(node->drain_reason, DRAIN_REASON_MOST_BYTES)) ||
            FAIL(error, "its node's drain is malformed"));
}

static bool run_times_are_sound(const MovedMember *member, struct error *error)
{
    bool is_sound = member->n_run_times <= MOST_NAMES_PER_USER;

    for (size_t i = 0; is_sound && i < member->n_run_times; i++) {
        const RunTimes *times = member->run_times[i]->times;

        is_sound = times && times->n_models <= MOST_MODELS_PER_NAME;
        for (size_t model = 0; is_sound && model < times->n_models; model++)
            is_sound = text_fits(times->models[model]->model, GPU_MODEL_MAX_BYTES);
    }
    return is_sound || FAIL(error, "its run times are malformed");
}

static void count_member(ArrivalCounts *counts, const Principal *principal)
{
    const Claim *claim = principal->claim;

    counts->keys++;
    if (!principal->status)
        ++*(claim->invitation                  ? &counts->invitations
            : claim->role == ROLE__ROLE_WORKER ? &counts->workers
                                               : &counts->users);
}

static bool check_member(struct broker *broker, Arrival *arrival, MovedMember *member,
                         struct error *error)
{
    Principal *principal = member->principal;
    struct identity identity;

    rename_site(principal->certificate, arrival->site_claim);
    if (!certificate_verify(&broker->arena, principal->certificate, &identity, error))
        return FAIL(error, "a member's certificate does not come from the site's key: %s",
                    error->text);

    const Claim *claim = principal->claim = identity.holder;

    if (claim->local || principal->status > MEMBER_STATUS__MEMBER_STATUS_REPLACED ||
        principal__get_packed_size(principal) > PRINCIPAL_MOST_BYTES ||
        (principal->key_grant && !blob_equal(principal->key_grant->holder, claim->transport_key)))
        return FAIL(error, "the record of %s %s is malformed", role_name(claim->role), claim->name);
    if (!node_is_sound(member, error) || !run_times_are_sound(member, error))
        return FAIL(error, "%s %s: %s", role_name(claim->role), claim->name, error->text);
    count_member(arrival->counts, principal);
    /* A key that can no longer connect is simply left out if it is someone else's here. */
    return principal->status || import_key_is_free(broker, arrival->name, claim, error);
}

static bool check_members(struct broker *broker, Arrival *arrival, SitePage *page,
                          struct error *error)
{
    size_t claims = 0;

    for (size_t i = 0; i < page->n_members; i++) {
        const Principal *principal = page->members[i]->principal;

        if (!principal || !principal->certificate || i >= EXPORT_PAGE_MEMBERS ||
            claims >= EXPORT_PAGE_CLAIMS)
            return FAIL(error, "a page of members is malformed");
        claims += principal->certificate->n_claims;
        if (!check_member(broker, arrival, page->members[i], error))
            return false;
    }
    return arrival->counts->keys <= IMPORT_MOST_KEYS ||
           FAIL(error, "a site can bring at most %d keys of members and invitations",
                IMPORT_MOST_KEYS);
}

static bool reservation_is_sound(const Reservation *reservation)
{
    const char *rest = reservation->users;

    if (!text_is_name(reservation->name) || !text_is_name(reservation->made_by) ||
        !text_fits(reservation->users, USERS_MOST_BYTES) || reservation->start_us < 0 ||
        reservation->end_us <= reservation->start_us || reservation->n_nodes > IMPORT_MOST_KEYS)
        return false;
    for (struct list_item item; list_next(&rest, &item);)
        if (item.len > FULL_NAME_MAX_BYTES)
            return false;
    for (size_t i = 0; i < reservation->n_nodes; i++) {
        const ReservedNode *node = reservation->nodes[i];

        if (!text_is_name(node->name) || node->gpus > NODE_MOST_GPUS ||
            !text_fits(node->gpu_model, GPU_MODEL_MAX_BYTES))
            return false;
    }
    return true;
}

/* The site's own workers signed their receipts under its former name. */
static void rename_own_signers(struct arena *arena, const Arrival *arrival, UsagePage *page)
{
    const Claim *site = codec_unpack(arena, &claim__descriptor, arrival->site_claim->body);

    for (size_t i = 0; i < page->n_signers; i++) {
        struct identity signer;

        if (certificate_read(arena, page->signers[i], &signer, &(struct error){""}) &&
            blob_equal(signer.site->key, site->key))
            rename_site(page->signers[i], arrival->site_claim);
    }
}

static bool is_name_or_empty(const char *text)
{
    return !*text || text_is_name(text);
}

static bool usage_is_sound(const FormerUsage *usage)
{
    const UsagePage *page = usage->page;

    if (!page || usage->broker_key.len != KEY_BYTES || page->n_rows > EXPORT_PAGE_ROWS ||
        page->n_signers > page->n_rows)
        return false;
    for (size_t i = 0; i < page->n_rows; i++) {
        const UsageRow *row = page->rows[i];

        if (!row->record || row->signer > page->n_signers || !is_name_or_empty(row->user) ||
            !is_name_or_empty(row->user_site) || !is_name_or_empty(row->site) ||
            !text_is_name(row->node) ||
            (row->record->terms && !text_fits(row->record->terms->account, FULL_NAME_MAX_BYTES)))
            return false;
    }
    return true;
}

bool import_check_page(struct broker *broker, Arrival *arrival, SitePage *page, struct error *error)
{
    ArrivalCounts *counts = arrival->counts;

    if (!page || page->n_reservations > 1 || page->n_ledger > EXPORT_PAGE_ROWS)
        return FAIL(error, "a page of the site is malformed");
    if (page->base.n_unknown_fields)
        return FAIL(error,
                    "the site comes from a newer gpool than this broker's; upgrade it first");
    if (page->n_reservations && (!reservation_is_sound(page->reservations[0]) ||
                                 ++counts->reservations > SITE_MOST_RESERVATIONS))
        return FAIL(error, "a reservation is malformed, or the site has more than %d",
                    SITE_MOST_RESERVATIONS);
    if ((page->usage && !usage_is_sound(page->usage)) ||
        (page->debts &&
         (page->debts->broker_key.len != KEY_BYTES || page->debts->lender_key.len != KEY_BYTES ||
          !text_is_name(page->debts->lender))))
        return FAIL(error, "a page of the site's history is malformed");
    if (page->usage) {
        rename_own_signers(&broker->arena, arrival, page->usage->page);
        counts->attempts += page->usage->page->n_rows;
    }
    counts->members_left_behind += page->members_left_behind;
    return check_members(broker, arrival, page, error);
}
