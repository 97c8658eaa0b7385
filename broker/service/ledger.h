/*
 * Each site's ledger records the charges for its nodes, and its operators' credits and actions. An
 * attempt is charged in the commit that saves its end, and so exactly once. The functions here take
 * the grid's full names, and keep the core's balances equal to the store's.
 */
#pragma once

#include "broker/db/ledger.h"
#include "broker/service/broker.h"

/* Returns the name of the grid's first site, on which the local names in a ledger depend. */
const char *ledger_first_site(struct broker *broker);

/* Saves an entry in the site's ledger, and adds its amount to its account if it has one. */
void ledger_append(struct broker *broker, const char *site, const LedgerEntry *entry);
/*
 * Charges an attempt that has ended, at the site that ran it. One that cost nothing gets an entry
 * only if it has a receipt, since a statement looks for all of a worker's receipts.
 */
void ledger_charge(struct broker *broker, const struct effect *effect);
/* Records an action of the session's member in their site's ledger, the log and the event log. */
PRINTF_LIKE(3)
void ledger_note_action(struct broker *broker, const struct session *session, const char *format,
                        ...);

/* The same for a text with full names in it, which the event gives as its reader would type them.
 */
void ledger_note_action_on(struct broker *broker, const struct session *session, const char *before,
                           const char *names, const char *after);

/* Replaces the core's balances at this site with the store's. */
void ledger_load_balances(struct broker *broker, const char *site);

/* Returns whether this person's jobs may be charged to the account at that site. */
bool ledger_may_charge(struct broker *broker, const Principal *person, const char *site,
                       const char *account);
