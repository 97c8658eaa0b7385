#include "broker/service/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "proto/model/cost.h"

enum {
    PAGE_ENTRIES = 2000,
    NOTE_BYTES = 256
};

static void append(struct broker *broker, LedgerEntry *entry)
{
    struct scan last = scan_from(broker->store, TABLE_LEDGER, key_of_id(UINT64_MAX));
    struct hash previous = {0};
    Balance balance = BALANCE__INIT;

    entry->number = 1;
    if (scan_floor(&last)) {
        entry->number += key_last_id(&last.key);
        previous = hash_of(PURPOSE_LEDGER, last.value);
    }
    entry->previous_hash = blob_of(previous.bytes, HASH_BYTES);
    entry->time_us = broker->now_us;
    if (*entry->account) {
        balance.account = entry->account;
        balance.amount = entry->balance = core_post(&broker->core, entry->account, entry->amount);
        store_save(broker->store, TABLE_BALANCES, key_of_text(entry->account), &balance);
    }
    store_save(broker->store, TABLE_LEDGER, key_of_id(entry->number), entry);
    entry->previous_hash = (blob){0};
}

void ledger_charge(struct broker *broker, uint64_t job_id, const JobRecord *attempt)
{
    LedgerEntry entry = LEDGER_ENTRY__INIT;

    entry.amount = -cost_until(attempt, NEVER_US);
    if (!entry.amount)
        return;
    entry.kind = ENTRY_KIND__ENTRY_CHARGE;
    entry.account = attempt->terms->account;
    entry.job_id = job_id;
    entry.serial = attempt->serial;
    append(broker, &entry);
}

void ledger_note_action(struct broker *broker, const struct session *session, const char *format,
                        ...)
{
    LedgerEntry entry = LEDGER_ENTRY__INIT;
    struct error text;

    FORMAT_INTO(text.text, format);
    entry.kind = ENTRY_KIND__ENTRY_ACTION;
    entry.actor = member_name(session->principal);
    entry.text = text.text;
    append(broker, &entry);
    log_line("%s %s", session->label, text.text);
    event_log_post(broker, session->principal->site, "%s %s", entry.actor, text.text);
}

static const char *account_named(struct broker *broker, const struct session *session,
                                 const char *name)
{
    const Principal *caller = session->principal,
                    *user = member_meant(broker, caller, ROLE__ROLE_USER, name);
    const struct user_group *group =
        rules_group(broker->core.rules, arena_printf(&broker->arena, "%s@%s", name, caller->site));

    if (!group && !(user && !member_is_of_first_site(user)))
        group = rules_group(broker->core.rules, name);
    return group ? group->name : user ? member_name(user) : NULL;
}

static void send_balances(struct broker *broker, struct session *session, LedgerPage *page,
                          const char *only)
{
    const struct rules *rules = broker->core.rules;

    core_account(&broker->core,
                 only ? only : rules_account(rules, member_name(session->principal), ""));
    VEC_EACH (group, rules->groups)
        core_account(&broker->core, group->name);
    page->currency = (char *)rules->currency;
    page->balances = ARENA_ARRAY(&broker->arena, Balance *, tree_size(&broker->core.accounts));
    TREE_EACH (account, &broker->core.accounts, struct billing_account, in_core) {
        ARENA_NEW(&broker->arena, Balance, balance, BALANCE__INIT);

        balance->account = account->name;
        balance->amount = account->balance;
        balance->accruing = billing_account_accruing(account, broker->now_us);
        if (page->last && (only ? strcmp(only, account->name) == 0
                                : ledger_is_open_to(broker, session->principal, account->name)))
            page->balances[page->n_balances++] = balance;
    }
    session_charge_rows(session, page->n_entries + tree_size(&broker->core.accounts));
    session_send(&broker->sessions, session, MESSAGE_OF(LEDGER, ledger, page));
}

void handle_credit(struct broker *broker, struct session *session, const Message *message)
{
    const Credit *credit = message->credit;
    struct hash id = hash_of("gpool credit", credit->nonce);
    struct key receipt = key_of_bytes(blob_of(id.bytes, HASH_BYTES));
    LedgerEntry entry = LEDGER_ENTRY__INIT;
    LedgerPage page = LEDGER_PAGE__INIT;

    entry.account = (char *)account_named(broker, session, credit->account);
    if (!entry.account) {
        session_refuse(&broker->sessions, session, "there is no user or group '%s' at site %s",
                       credit->account, session->principal->site);
        return;
    }
    if (!member_shares_site(session->principal, entry.account)) {
        session_refuse(
            &broker->sessions, session,
            "account %s is of another site, and only that site's operators can credit it",
            entry.account);
        return;
    }
    if (!credit->amount || credit->amount < -MONEY_MOST || credit->amount > MONEY_MOST ||
        !text_fits(credit->note, NOTE_BYTES)) {
        session_refuse(&broker->sessions, session,
                       "a credit needs an amount other than 0, and a note of at most %d bytes",
                       NOTE_BYTES);
        return;
    }
    key_add_id(&receipt, session->principal->id);
    entry.kind = ENTRY_KIND__ENTRY_CREDIT;
    entry.amount = credit->amount;
    entry.actor = member_name(session->principal);
    entry.text = credit->note;
    /* A client that lost the reply sends the same credit again. */
    if (!store_has(broker->store, TABLE_REQUESTS, receipt)) {
        store_put(broker->store, TABLE_REQUESTS, receipt, (blob){0});
        append(broker, &entry);
        log_line("%s credited %s with %s", session->label, entry.account,
                 money_format(entry.amount).text);
        event_log_post(broker, session->principal->site, "%s credited %s with %s", entry.actor,
                       entry.account, money_format(entry.amount).text);
    }

    const char *payer = rules_account(broker->core.rules, entry.account, "");

    if (!rules_group(broker->core.rules, entry.account) && strcmp(payer, entry.account) != 0)
        page.warning = arena_printf(&broker->arena,
                                    "%s's jobs are charged to %s, unless they give --account %s",
                                    entry.account, payer, entry.account);
    page.last = true;
    send_balances(broker, session, &page, entry.account);
}

bool ledger_is_open_to(const struct broker *broker, const Principal *person, const char *account)
{
    return (person->claim->role == ROLE__ROLE_OPERATOR &&
            (member_is_of_first_site(person) || member_shares_site(person, account))) ||
           strcmp(rules_account(broker->core.rules, member_name(person), account), account) == 0;
}

void handle_read_ledger(struct broker *broker, struct session *session, const Message *message)
{
    uint64_t from = message->read_ledger->from_number;
    struct scan scan = scan_from(broker->store, TABLE_LEDGER, key_of_id(from));
    LedgerPage page = LEDGER_PAGE__INIT;

    if (from && (session->principal->claim->role != ROLE__ROLE_OPERATOR ||
                 !member_is_of_first_site(session->principal))) {
        session_refuse(&broker->sessions, session,
                       "the books are for operators only, of the first site; see 'gpool balance' "
                       "and 'gpool usage'");
        return;
    }
    page.entries = ARENA_ARRAY(&broker->arena, blob, PAGE_ENTRIES);
    while (from && page.n_entries < PAGE_ENTRIES && scan_next(&scan))
        page.entries[page.n_entries++] = blob_copy(&broker->arena, scan.value);
    page.last = page.n_entries < PAGE_ENTRIES;
    send_balances(broker, session, &page, NULL);
}
