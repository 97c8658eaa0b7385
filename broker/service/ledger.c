#include "broker/service/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "broker/service/events.h"
#include "proto/model/cost.h"

void ledger_append(struct broker *broker, LedgerEntry *entry)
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
        balance.amount = entry->balance = core_post(broker->core, entry->account, entry->amount);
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
    ledger_append(broker, &entry);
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
    ledger_append(broker, &entry);
    log_line("%s %s", session->label, text.text);
    event_log_post(broker, session->principal->site, "%s %s", entry.actor, text.text);
}

bool ledger_is_open_to(const struct rules *rules, const Principal *person, const char *account)
{
    return (person->claim->role == ROLE__ROLE_OPERATOR &&
            (member_is_of_first_site(person) || member_shares_site(person, account))) ||
           strcmp(rules_account(rules, member_name(person), account), account) == 0;
}
