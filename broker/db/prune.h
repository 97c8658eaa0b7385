/*
 * A submission is kept for `keep_finished` after its last job has ended. Then each of its jobs
 * leaves only a HistoryRecord, and the records of its earlier attempts.
 */
#pragma once

#include "broker/broker.h"

void prune_later(struct broker *broker, uint64_t submission_id);
/* Does a slice of what is due, and sets `prune_us`. */
void prune_step(struct broker *broker);
