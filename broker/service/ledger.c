#include "broker/service/ledger.h"
#include "broker/service/job_info.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "broker/service/events.h"
#include "proto/model/cost.h"

const char *ledger_first_site(struct broker *broker)
{
    if (!*broker->first_site) {
        const char *name = first_site_name(broker->store, &broker->arena);

        snprintf(broker->first_site, sizeof(broker->first_site), "%s", name ? name : "");
    }
    return broker->first_site;
}

static void set_balance(struct broker *broker, const char *site, const char *local_name,
                        int64_t amount)
{
    core_set_balance(broker->core, site,
                     name_to_grid(local_name, site, ledger_first_site(broker)).text, amount);
}

void ledger_append(struct broker *broker, const char *site, const LedgerEntry *entry)
{
    struct name_text account = name_to_local(entry->account, site, ledger_first_site(broker)),
                     actor = name_to_local(entry->actor, site, ledger_first_site(broker));
    LedgerEntry stored = *entry;

    stored.account = account.text;
    stored.actor = actor.text;
    stored.time_us = broker->now_us;
    if (*stored.borrower)
        stored.broker_key = key_blob(broker->keys.public);
    ledger_save(broker->store, site, &stored);
    if (*stored.account)
        set_balance(broker, site, stored.account, stored.balance);
}

void ledger_charge(struct broker *broker, const struct effect *effect)
{
    const JobRecord *attempt = effect->record;
    LedgerEntry entry = LEDGER_ENTRY__INIT;

    entry.amount = -cost_until(attempt, NEVER_US);
    if (!entry.amount && !attempt->receipt)
        return;

    const char *site = core_node(broker->core, attempt->node_id)->site->name,
               *user_site = job_info_user_site(broker, effect->user_id);

    entry.kind = ENTRY_KIND__ENTRY_CHARGE;
    entry.account = entry.amount ? attempt->terms->account : "";
    entry.job_id = effect->id;
    entry.serial = attempt->serial;
    if (strcmp(user_site, site) != 0) {
        entry.borrower = (char *)user_site;
        entry.proof = attempt->receipt;
        entry.signer =
            member_by_id(broker->store, &broker->arena, attempt->node_id)->claim->transport_key;
    }
    ledger_append(broker, site, &entry);
}

void ledger_note_action_on(struct broker *broker, const struct session *session, const char *before,
                           const char *names, const char *after)
{
    LedgerEntry entry = LEDGER_ENTRY__INIT;
    struct error text;

    error_set(&text, "%s%s%s", before, names, after);
    entry.kind = ENTRY_KIND__ENTRY_ACTION;
    entry.actor = member_name(session->principal);
    entry.text = text.text;
    ledger_append(broker, session->principal->site, &entry);
    log_line("%s %s", session->label, text.text);
    event_log_post(
        broker, session->principal->site,
        EVENT_PARTS("", entry.actor, arena_printf(&broker->arena, " %s", before), names, after));
}

void ledger_note_action(struct broker *broker, const struct session *session, const char *format,
                        ...)
{
    struct error text;

    FORMAT_INTO(text.text, format);
    ledger_note_action_on(broker, session, text.text, "", "");
}

void ledger_load_balances(struct broker *broker, const char *site)
{
    struct scan at = scan_prefix(broker->store, TABLE_BALANCES, key_of_text(site));
    size_t count;
    Balance **former = core_balances(broker->core, broker->now_us, &broker->arena, &count);

    for (size_t i = 0; i < count; i++)
        if (strcmp(former[i]->site, site) == 0)
            core_set_balance(broker->core, site, former[i]->account, 0);
    while (scan_next(&at)) {
        struct arena arena = {0};
        const Balance *balance = scan_load(&at, &arena, &balance__descriptor);

        set_balance(broker, site, balance->account, balance->amount);
        arena_free(&arena);
    }
}

bool ledger_may_charge(struct broker *broker, const Principal *person, const char *site,
                       const char *account)
{
    const char *named = groups_named_account(&core_site_rules(broker->core, site)->groups,
                                             member_name(person), account);

    return named && strcmp(named, account) == 0;
}
