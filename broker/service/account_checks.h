/*
 * Only a worker knows whether it has an account for a user. The broker asks the workers that may
 * lack one before it tells that user what is free, and remembers the answers for a short time.
 */
#pragma once

#include "broker/service/broker.h"

/* Asks the workers that are due to be asked about a user. Returns whether all have answered. */
bool account_checks_ask_all(struct broker *broker, const Principal *person);
/* Like account_checks_ask_all, but only for the nodes of these GPUs. It looks at no other node. */
bool account_checks_ask_about_gpus(struct broker *broker, const Principal *person,
                                   const struct node_gpu *gpus, size_t count);
/*
 * Call it for each assignment. A user's first job on a node may take its last guest uid, so the
 * answers about users who have had no job there become out of date.
 */
void account_checks_note_job(struct session *worker, uint32_t user_id);
void account_checks_take_answer(struct broker *broker, struct session *worker,
                                const AccountCheck *answer);
