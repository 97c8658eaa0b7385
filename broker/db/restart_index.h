/* Digests let a restart read one small record for a submission, instead of three large ones. */
#pragma once

#include "broker/broker.h"

/* Files the submission as unfinished, with a digest if it can have one. */
void restart_index_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                        const struct job_template *order);
/* Gives the core the submission that the scan is at. Returns its digest, or NULL if it has none. */
const RestartIndexEntry *restart_index_recover(struct broker *broker, struct scan *unfinished);
