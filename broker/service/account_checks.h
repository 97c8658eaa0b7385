/*
 * Only a worker knows whether it has an account for a user. The broker asks the workers that may
 * lack one before it tells that user what is free, and remembers the answers for a short time.
 */
#pragma once

#include "broker/broker.h"

/*
 * Returns whether the answers about the session's user are in. Otherwise it has told the client to
 * send its request again in a moment.
 */
bool account_checks_are_done(struct broker *broker, struct session *session);
/* A user's first job on a node may take its last guest uid, so the others are asked about again. */
void account_checks_note_job(struct session *worker, uint32_t user_id);
void handle_check_account(struct broker *broker, struct session *session, const Message *message);
