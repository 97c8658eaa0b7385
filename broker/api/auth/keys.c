/* Requests about sealing keys: reading them, changing them, and granting a user's earlier ones. */
#include <string.h>
#include <utlist.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/sealing_keys.h"
#include "proto/auth/keyring.h"
#include "proto/auth/site_policy.h"

enum {
    PRINCIPALS_PER_PAGE = 1000,
    MOST_NAMED_SITES = 1024
};

static bool may_hold_key(const Principal *principal)
{
    const Claim *claim = principal->claim;

    return claim->role == ROLE__ROLE_OPERATOR || claim->role == ROLE__ROLE_WORKER ||
           (claim->role == ROLE__ROLE_USER && claim->invitation && claim->replaces);
}

static void add_holders(const struct request *request, blob from, SiteKeys *keys)
{
    struct broker *broker = request->broker;
    const char *name = request->session->principal->site;
    const SiteRecord *site = site_load(broker->store, request->arena, name);
    const SealingKeyRecord *record = sealing_key_load(broker->store, request->arena, name);
    size_t read = 0;

    keys->missed = record->missed;
    keys->revision = record->revision;
    keys->holders = ARENA_ARRAY(request->arena, KeyHolder *, PRINCIPALS_PER_PAGE);
    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS,
                                    from.len == KEY_BYTES ? key_of_bytes(from) : (struct key){0});
         scan_next(&at);) {
        if (read++ == PRINCIPALS_PER_PAGE) {
            keys->next_holder = blob_copy(request->arena, blob_of(at.key.bytes, at.key.len));
            break;
        }

        const Principal *each = scan_load(&at, request->arena, &principal__descriptor);

        if (strcmp(each->site, name) != 0 || each->site_generation != site->generation ||
            !may_hold_key(each))
            continue;

        ARENA_NEW(request->arena, KeyHolder, holder, KEY_HOLDER__INIT);

        holder->certificate = each->certificate;
        holder->is_active = each->id ? !each->status : invitation_is_usable(each, broker->now_us);
        holder->has_key =
            each->key_grant && blob_equal(each->key_grant->sealing_key, site->sealing_key);
        keys->holders[keys->n_holders++] = holder;
    }
    session_charge_rows(request->session, read);
}

/* Lists the keys that this member id has had, and with which something may have been sealed. */
static EarlierKey **keys_of_user(const struct request *request, uint32_t id, size_t *count)
{
    VEC(EarlierKey *) found = {0};

    for (struct scan at = scan_from(request->broker->store, TABLE_PRINCIPALS, (struct key){0});
         scan_next(&at);) {
        struct arena arena = {0};
        const Principal *each = scan_load(&at, &arena, &principal__descriptor);
        EarlierKey earlier = EARLIER_KEY__INIT;

        earlier.certificate = each->certificate;
        earlier.proof = each->key_proof;
        if (each->id == id && each->key_proof)
            VEC_PUSH(found, codec_clone(request->arena, &earlier));
        arena_free(&arena);
    }
    session_charge_rows(request->session, request->broker->counters.last_member_id);

    EarlierKey **items =
        found.len ? arena_copy(request->arena, found.items, found.len * sizeof(EarlierKey *))
                  : NULL;

    *count = found.len;
    VEC_FREE(found);
    return items;
}

static bool lends_to(const struct request *request, const SiteRecord *lender, blob site_key)
{
    const Principal *user = request->session->principal;
    const Loan *loan =
        site_policy_loan(site_policy_read(request->arena, lender->site_policy), user->site);

    return !lender->revoked && loan && blob_equal(loan->site_key, site_key);
}

static bool is_named(const KeyQuery *query, const char *site)
{
    for (size_t i = 0; i < query->n_sites; i++)
        if (strcmp(query->sites[i], site) == 0)
            return true;
    return false;
}

static void add_other_sites(const struct request *request, const KeyQuery *query, SiteKeys *keys)
{
    struct broker *broker = request->broker;
    VEC(SiteKeyInfo *) sites = {0};

    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);) {
        const char *name = (const char *)at.key.bytes;

        if (strcmp(name, keys->own->name) != 0 &&
            (is_named(query, name) ||
             (query->with_lenders &&
              lends_to(request, scan_load(&at, request->arena, &site_record__descriptor),
                       keys->own->site_key))))
            VEC_PUSH(sites, sealing_keys_describe(broker, name, true));
    }
    if (sites.len)
        keys->others = arena_copy(request->arena, sites.items, sites.len * sizeof(SiteKeyInfo *));
    keys->n_others = sites.len;
    VEC_FREE(sites);
}

static struct session *worker_with_key(const struct broker *broker, const char *site)
{
    struct session *session, *found = NULL;

    /* The last one has been heard from most recently. */
    DL_FOREACH2 (broker->sessions.by_age, session, newer)
        if (session_is_registered(session) && session->worker.can_unseal &&
            !session->worker.lacks_sealing_key && strcmp(session->principal->site, site) == 0)
            found = session;
    return found;
}

/* Returns whether a worker is there to answer. Only the query with the report starts a request. */
static bool ask_for_pair_keys(const struct request *request, const Principal *user, bool is_first)
{
    struct session *worker = worker_with_key(request->broker, user->site);
    PairKeyRequest question = PAIR_KEY_REQUEST__INIT;

    if (worker && is_first) {
        question.user = user->certificate;
        question.earlier_keys = keys_of_user(request, user->id, &question.n_earlier_keys);
        session_send(&request->broker->sessions, worker,
                     MESSAGE_OF(GRANT_PAIR_KEYS, grant_pair_keys, &question));
    }
    return worker != NULL;
}

static bool may_ask(const Principal *caller, const KeyQuery *query, struct error *error)
{
    const Claim *claim = caller->claim;

    if (query->n_sites > MOST_NAMED_SITES)
        return FAIL(error, "a submission can name at most %d sites", MOST_NAMED_SITES);
    /* Whoever replaces an operator's key changes the site's sealing key as they join. */
    if (claim->invitation && !(claim->role == ROLE__ROLE_OPERATOR && claim->replaces))
        return FAIL(error, "reading sealing keys is not allowed for this role");
    return claim->role == ROLE__ROLE_OPERATOR ||
           !(query->with_holders || *query->earlier_keys_of) ||
           FAIL(error, "listing the holders of the sealing key is for operators only");
}

void handle_read_keys(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const KeyQuery *query = request->message->read_keys;
    struct error error;

    if (!may_ask(session->principal, query, &error) ||
        !sites_exist(broker->store, query->sites, query->n_sites, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    if (query->report && session->principal->id)
        sealing_keys_take_report(broker, session, query->report);
    /* A worker only reports, since it is sent each change without asking. */
    if (session_is_registered(session))
        return;

    const Principal *caller =
        member_by_transport_key(broker->store, request->arena, session->route.transport_key);
    const Principal *user = member_by_name(broker->store, request->arena, caller->site,
                                           ROLE__ROLE_USER, query->earlier_keys_of);
    SiteKeys *keys = sealing_keys_of(broker, caller);

    if (query->n_sites || query->with_lenders)
        add_other_sites(request, query, keys);
    if (query->with_holders)
        add_holders(request, query->from_holder, keys);
    if (user)
        keys->earlier_keys = keys_of_user(request, user->id, &keys->n_earlier_keys);
    keys->grant_is_coming =
        caller->awaits_pair_keys && ask_for_pair_keys(request, caller, query->report != NULL);
    session_charge_rows(session, site_keys__get_packed_size(keys) / ROW_BYTES);
    reply(request, MESSAGE_OF(KEYS, keys, keys));
}

void handle_change_keys(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *sender = request->session->principal;
    const KeyChange *change = request->message->key_change;
    Refusal refusal = REFUSAL__INIT;

    if (!key_change_check_from(broker, change, sender, &refusal)) {
        refuse_with(request, &refusal);
        return;
    }
    key_change_apply(broker, sender->site, change);
    if (change && change->sealing_key)
        ledger_note_action(broker, request->session, "made a new sealing key for site %s",
                           sender->site);
    session_charge_rows(request->session, change ? change->n_grants : 0);
    reply_done(request, 1, "");
}

void handle_grant_pair_keys(const struct request *request)
{
    struct store *store = request->broker->store;
    const PairKeyRequest *answer = request->message->grant_pair_keys;
    struct identity identity;
    Principal *user =
        certificate_read(request->arena, answer->user, &identity, &(struct error){""})
            ? member_by_transport_key(store, request->arena, identity.holder->transport_key.data)
            : NULL;

    if (!user || !user->awaits_pair_keys ||
        strcmp(user->site, request->session->principal->site) != 0)
        return;
    if (answer->grant && answer->grant->sealing_key.len == KEY_BYTES &&
        key_grant__get_packed_size(answer->grant) <= GRANT_MOST_BYTES)
        user->key_grant = answer->grant;
    user->awaits_pair_keys = false;
    member_save(store, user);
}
