/* Crediting accounts, confirming entries, and reading the balances and the ledgers. */
#include <string.h>

#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/api/ledger_pages.h"
#include "broker/db/imported.h"
#include "broker/db/members.h"
#include "broker/service/events.h"
#include "broker/service/ledger.h"
#include "proto/model/money.h"

enum {
    NOTE_BYTES = 256,
    NONCE_MOST_BYTES = 64
};

/* The core also has the accounts that it has merely looked at, for example for a waiting job. */
static bool has_been_used(struct broker *broker, const Balance *balance)
{
    struct name_text local =
        name_to_local(balance->account, balance->site, ledger_first_site(broker));

    return balance->accruing ||
           store_has(broker->store, TABLE_BALANCES, ledger_balance_key(balance->site, local.text));
}

/*
 * A person sees the accounts that they may charge. An operator also sees the accounts at their
 * site, and at other sites those of their own site's users and groups.
 */
static bool is_listed_for(struct broker *broker, const Principal *caller, const Balance *balance)
{
    bool is_operator = caller->claim->role == ROLE__ROLE_OPERATOR;
    bool is_own = (is_operator && member_shares_site(caller, balance->account)) ||
                  ledger_may_charge(broker, caller, balance->site, balance->account);

    if (strcmp(balance->site, caller->site) == 0)
        return is_own || (is_operator && (rules_group(core_site_rules(broker->core, caller->site),
                                                      balance->account) ||
                                          has_been_used(broker, balance)));
    /* A site that has left has closed its borrowers' accounts in the ledger that it took along. */
    return is_own && has_been_used(broker, balance) &&
           !site_load(broker->store, &broker->arena, balance->site)->departure;
}

/*
 * Gives the page the balance of `only` at the caller's site, or if that is NULL, of every account
 * that the caller may see. The caller's own site comes first.
 */
static void add_balances(const struct request *request, LedgerPage *page, const char *only)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    const struct rules *rules = core_site_rules(broker->core, caller->site);
    size_t count;

    core_open_account(broker->core, caller->site,
                      only ? only : rules_account(rules, member_name(caller), ""));
    VEC_EACH (group, rules->groups)
        core_open_account(broker->core, caller->site, group->name);

    Balance **all = core_balances(broker->core, broker->now_us, request->arena, &count);

    page->balances = ARENA_ARRAY(request->arena, Balance *, count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i]->site, caller->site) == 0 &&
            (only ? strcmp(only, all[i]->account) == 0 : is_listed_for(broker, caller, all[i])))
            page->balances[page->n_balances++] = all[i];
    for (size_t i = 0; !only && i < count; i++)
        if (strcmp(all[i]->site, caller->site) != 0 && is_listed_for(broker, caller, all[i]))
            page->balances[page->n_balances++] = all[i];
    session_charge_rows(request->session, count);
}

/*
 * Returns the account that the caller means by this name. A group in the rules of the caller's site
 * comes before a user. Returns NULL on failure.
 */
static const char *account_named(struct broker *broker, const Principal *caller, const char *typed,
                                 struct error *error)
{
    const struct rules *rules = core_site_rules(broker->core, caller->site);
    const char *first_site = ledger_first_site(broker);
    struct name_parts parts = name_split(typed);
    const char *site = *parts.site ? parts.site : caller->site;
    const Principal *user =
        member_by_typed_name(broker->store, &broker->arena, caller, ROLE__ROLE_USER, typed);
    bool is_valid = text_is_full_name(typed) && site_exists(broker->store, site);
    const struct user_group *group =
        is_valid ? rules_group(rules, name_to_grid(parts.name, site, first_site).text) : NULL;

    if (group || user)
        return group ? group->name : member_name(user);
    if (is_valid && rules_group(core_site_rules(broker->core, site),
                                name_to_grid(parts.name, site, first_site).text)) {
        error_set(error,
                  "'%s' is a group in the rules of site %s, and counts only there; credit its "
                  "members, or put them in a group in your own rules",
                  parts.name, site);
        return NULL;
    }
    error_set(error, "there is no user or group '%s' at site %s", parts.name, site);
    /* The likeliest cause is a borrower's name without its site. */
    if (!*parts.site &&
        (rules_group(rules, typed) ||
         member_by_name(broker->store, &broker->arena, first_site, ROLE__ROLE_USER, typed)))
        error_set(error, "%s; for the one of site %s, write %s@%s", error->text, first_site, typed,
                  first_site);
    return NULL;
}

/* A credit to another site's account counts in a statement, so the operator must have signed it. */
static bool add_proof(const struct request *request, LedgerEntry *entry, struct error *error)
{
    const Principal *caller = request->session->principal;
    const Credit *credit = request->message->credit;
    CreditOrder order = CREDIT_ORDER__INIT;
    ARENA_NEW(request->arena, Signed, proof, SIGNED__INIT);

    order.broker_key = key_blob(request->broker->keys.public);
    order.account = credit->account;
    order.amount = credit->amount;
    order.note = credit->note;
    order.nonce = credit->nonce;
    proof->body = codec_pack(request->arena, &order);
    proof->signature = credit->signature;
    entry->proof = proof;
    entry->signer = caller->claim->transport_key;
    entry->borrower = arena_strdup(request->arena, name_split(credit->account).site);
    return (credit->nonce.len <= NONCE_MOST_BYTES &&
            signed_verify(proof, caller->claim->key.data, PURPOSE_CREDIT)) ||
           FAIL(error, "a credit to another site's account needs your signature; upgrade gpool");
}

static bool make_credit(const struct request *request, LedgerEntry *entry, struct error *error)
{
    const Principal *caller = request->session->principal;
    const Credit *credit = request->message->credit;

    entry->kind = ENTRY_KIND__ENTRY_CREDIT;
    entry->amount = credit->amount;
    entry->actor = member_name(caller);
    entry->text = credit->note;
    entry->account = (char *)account_named(request->broker, caller, credit->account, error);
    if (!entry->account)
        return false;
    if (!credit->amount || credit->amount < -MONEY_MOST || credit->amount > MONEY_MOST ||
        !text_fits(credit->note, NOTE_BYTES))
        return FAIL(error, "a credit needs an amount other than 0, and a note of at most %d bytes",
                    NOTE_BYTES);
    return member_shares_site(caller, entry->account) || add_proof(request, entry, error);
}

void handle_credit(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const char *site = session->principal->site;
    const struct rules *rules = core_site_rules(broker->core, site);
    struct hash id = hash_of("gpool credit", request->message->credit->nonce);
    struct key seen_key = key_of_bytes(blob_of(id.bytes, HASH_BYTES));
    LedgerEntry entry = LEDGER_ENTRY__INIT;
    struct error error;

    if (!make_credit(request, &entry, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    key_add_id(&seen_key, session->principal->id);
    /* A client that lost the reply sends the same credit again. */
    if (!store_has(broker->store, TABLE_REQUESTS, seen_key)) {
        store_put(broker->store, TABLE_REQUESTS, seen_key, (blob){0});
        ledger_append(broker, site, &entry);
        log_line("%s credited %s with %s at site %s", session->label, entry.account,
                 money_format(entry.amount).text, site);
        event_log_post(
            broker, site,
            EVENT_PARTS("", entry.actor, " credited ", entry.account,
                        arena_printf(request->arena, " with %s", money_format(entry.amount).text)));
    }

    const char *payer = rules_account(rules, entry.account, "");
    const char *account = name_for(broker, session->principal, entry.account);
    LedgerPage *page = ledger_own_page(broker, site, 0);

    if (!rules_group(rules, entry.account) && strcmp(payer, entry.account) != 0)
        page->warning = arena_printf(request->arena,
                                     "%s's jobs are charged to %s, unless they give --account %s",
                                     account, name_for(broker, session->principal, payer), account);
    add_balances(request, page, entry.account);
    reply(request, MESSAGE_OF(LEDGER, ledger, page));
}

void handle_confirm_entries(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    Signed proof = SIGNED__INIT;
    LedgerEntry entry = LEDGER_ENTRY__INIT;

    proof.body = request->message->confirm_entries->body;
    proof.signature = request->message->confirm_entries->signature;

    const Confirmation *confirmation =
        proof.body.len <= NOTE_BYTES &&
                signed_verify(&proof, caller->claim->key.data, PURPOSE_CONFIRMATION)
            ? codec_unpack(request->arena, &confirmation__descriptor, proof.body)
            : NULL;

    if (!confirmation || !site_exists(broker->store, confirmation->borrower) ||
        strcmp(confirmation->borrower, caller->site) == 0) {
        refuse(request, "a confirmation needs your signature, and the name of another site");
        return;
    }
    entry.kind = ENTRY_KIND__ENTRY_CONFIRMATION;
    entry.actor = member_name(caller);
    entry.text = arena_printf(request->arena, "confirmed earlier entries about site %s",
                              confirmation->borrower);
    entry.borrower = confirmation->borrower;
    entry.proof = &proof;
    entry.signer = caller->claim->transport_key;
    ledger_append(broker, caller->site, &entry);
    reply(request, MESSAGE_OF(LEDGER, ledger, ledger_own_page(broker, caller->site, 0)));
}

static void send_former_page(const struct request *request, uint64_t number)
{
    LedgerPage none = LEDGER_PAGE__INIT;
    LedgerPage *page = former_debts_page(request->broker->store, request->arena,
                                         request->session->principal->site, number);

    session_charge_rows(request->session, page ? page->n_entries : 0);
    reply(request, MESSAGE_OF(LEDGER, ledger, page ? page : &none));
}

void handle_read_ledger(const struct request *request)
{
    const LedgerQuery *query = request->message->read_ledger;
    const Principal *caller = request->session->principal;
    struct error error;

    if ((query->from_number || *query->lender || query->former_page) &&
        caller->claim->role != ROLE__ROLE_OPERATOR) {
        refuse(request, "a site's ledger is for its operators only; see 'gpool balance' and "
                        "'gpool usage'");
        return;
    }
    if (*query->lender && !sites_exist(request->broker->store, &query->lender, 1, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    if (query->former_page) {
        send_former_page(request, query->former_page);
        return;
    }

    LedgerPage *page =
        *query->lender
            ? ledger_borrowed_page(request->broker, caller->site, query->lender, query->from_number)
            : ledger_own_page(request->broker, caller->site, query->from_number);

    if (page->last && !*query->lender)
        add_balances(request, page, NULL);
    session_charge_rows(request->session, page->n_entries);
    reply(request, MESSAGE_OF(LEDGER, ledger, page));
}
