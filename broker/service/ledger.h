/*
 * The ledger records every charge, credit and operator's action. Each entry holds the hash of the
 * one before. An attempt is charged in the commit that saves its end, and so exactly once.
 */
#pragma once

#include "broker/service/broker.h"

/* Numbers and saves the entry, and adds its amount to its account if it has one. */
void ledger_append(struct broker *broker, LedgerEntry *entry);
/* Charges an attempt that has ended, unless it cost nothing. */
void ledger_charge(struct broker *broker, uint64_t job_id, const JobRecord *attempt);
/* Records an action of the session's member in the ledger, the log and the event log. */
PRINTF_LIKE(3)
void ledger_note_action(struct broker *broker, const struct session *session, const char *format,
                        ...);

/* Returns whether this person may see what is charged to the account. */
bool ledger_is_open_to(const struct rules *rules, const Principal *person, const char *account);
