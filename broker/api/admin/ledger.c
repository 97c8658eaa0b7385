/* Crediting accounts, and reading the balances and the ledger. */
#include <string.h>

#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/events.h"
#include "broker/service/ledger.h"
#include "proto/model/money.h"

enum {
    PAGE_ENTRIES = 2000,
    NOTE_BYTES = 256
};

/* Returns the account that the caller means by this name, or NULL. A group comes before a user. */
static const char *account_named(struct broker *broker, const struct session *session,
                                 const char *name)
{
    const Principal *caller = session->principal,
                    *user = member_by_typed_name(broker->store, &broker->arena, caller,
                                                 ROLE__ROLE_USER, name);
    const struct user_group *group = rules_group(
        core_rules(broker->core), arena_printf(&broker->arena, "%s@%s", name, caller->site));

    if (!group && !(user && !member_is_of_first_site(user)))
        group = rules_group(core_rules(broker->core), name);
    return group ? group->name : user ? member_name(user) : NULL;
}

/*
 * Completes the page and sends it. The last page has the balance of `only`, or if that is NULL, of
 * every account that the sender may see.
 */
static void send_balances(const struct request *request, LedgerPage *page, const char *only)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const struct rules *rules = core_rules(broker->core);
    size_t count;

    core_open_account(broker->core,
                      only ? only : rules_account(rules, member_name(session->principal), ""));
    VEC_EACH (group, rules->groups)
        core_open_account(broker->core, group->name);
    page->currency = (char *)rules->currency;
    page->balances = core_balances(broker->core, broker->now_us, request->arena, &count);
    for (size_t i = 0; page->last && i < count; i++) {
        const char *account = page->balances[i]->account;

        if (only ? strcmp(only, account) == 0
                 : ledger_is_open_to(rules, session->principal, account))
            page->balances[page->n_balances++] = page->balances[i];
    }
    session_charge_rows(session, page->n_entries + count);
    reply(request, MESSAGE_OF(LEDGER, ledger, page));
}

void handle_credit(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Credit *credit = request->message->credit;
    struct hash id = hash_of("gpool credit", credit->nonce);
    struct key seen_key = key_of_bytes(blob_of(id.bytes, HASH_BYTES));
    LedgerEntry entry = LEDGER_ENTRY__INIT;
    LedgerPage page = LEDGER_PAGE__INIT;

    entry.account = (char *)account_named(broker, session, credit->account);
    if (!entry.account) {
        refuse(request, "there is no user or group '%s' at site %s", credit->account,
               session->principal->site);
        return;
    }
    if (!member_shares_site(session->principal, entry.account)) {
        refuse(request,
               "account %s is of another site, and only that site's operators can credit it",
               entry.account);
        return;
    }
    if (!credit->amount || credit->amount < -MONEY_MOST || credit->amount > MONEY_MOST ||
        !text_fits(credit->note, NOTE_BYTES)) {
        refuse(request, "a credit needs an amount other than 0, and a note of at most %d bytes",
               NOTE_BYTES);
        return;
    }
    key_add_id(&seen_key, session->principal->id);
    entry.kind = ENTRY_KIND__ENTRY_CREDIT;
    entry.amount = credit->amount;
    entry.actor = member_name(session->principal);
    entry.text = credit->note;
    /* A client that lost the reply sends the same credit again. */
    if (!store_has(broker->store, TABLE_REQUESTS, seen_key)) {
        store_put(broker->store, TABLE_REQUESTS, seen_key, (blob){0});
        ledger_append(broker, &entry);
        log_line("%s credited %s with %s", session->label, entry.account,
                 money_format(entry.amount).text);
        event_log_post(broker, session->principal->site, "%s credited %s with %s", entry.actor,
                       entry.account, money_format(entry.amount).text);
    }

    const char *payer = rules_account(core_rules(broker->core), entry.account, "");

    if (!rules_group(core_rules(broker->core), entry.account) && strcmp(payer, entry.account) != 0)
        page.warning = arena_printf(request->arena,
                                    "%s's jobs are charged to %s, unless they give --account %s",
                                    entry.account, payer, entry.account);
    page.last = true;
    send_balances(request, &page, entry.account);
}

void handle_read_ledger(const struct request *request)
{
    uint64_t from = request->message->read_ledger->from_number;
    struct scan scan = scan_from(request->broker->store, TABLE_LEDGER, key_of_id(from));
    LedgerPage page = LEDGER_PAGE__INIT;

    if (from && (request->session->principal->claim->role != ROLE__ROLE_OPERATOR ||
                 !member_is_of_first_site(request->session->principal))) {
        refuse(request, "the ledger is for the first site's operators only; see 'gpool balance' "
                        "and 'gpool usage'");
        return;
    }
    page.entries = ARENA_ARRAY(request->arena, blob, PAGE_ENTRIES);
    while (from && page.n_entries < PAGE_ENTRIES && scan_next(&scan))
        page.entries[page.n_entries++] = blob_copy(request->arena, scan.value);
    page.last = page.n_entries < PAGE_ENTRIES;
    send_balances(request, &page, NULL);
}
