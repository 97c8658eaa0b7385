/*
 * The books: every charge, credit and operator's action, each with the hash of the one before. An
 * attempt is charged in the commit that saves its end, and so exactly once.
 */
#pragma once

#include "broker/broker.h"

void ledger_charge(struct broker *broker, uint64_t job_id, const JobRecord *attempt);
/* Also logs it. */
PRINTF_LIKE(3)
void ledger_note_action(struct broker *broker, const struct session *session, const char *format,
                        ...);
void handle_credit(struct broker *broker, struct session *session, const Message *message);
void handle_read_ledger(struct broker *broker, struct session *session, const Message *message);
/* Whether this person may see what is charged to the account. */
bool ledger_is_open_to(const struct broker *broker, const Principal *person, const char *account);
