/* Takes the outcomes that workers report when attempts end. */
#pragma once

#include "broker/service/broker.h"

bool outcome_is_well_formed(const Outcome *outcome);
/* Notes in the outcome's ending which key signed it, since the node may get another one later. */
void outcome_note_signer(const Outcome *outcome, const Principal *worker);
void outcome_drop_invalid_receipt(Outcome *outcome, const Principal *worker);
/* Saves the last bytes of the job's log, which come with the outcome. False if the disk is full. */
bool outcome_save_log_tails(struct broker *broker, const Outcome *outcome);
/* Returns the saved record of an attempt on this node whose job was then requeued, or NULL. */
const JobRecord *requeued_attempt(struct store *store, struct arena *arena, uint32_t node_id,
                                  const AttemptId *id);
