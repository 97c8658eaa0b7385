/*
 * The index of unfinished submissions, which a restart reads. For most submissions its entry holds
 * all that the core needs, which saves reading three large records.
 */
#pragma once

#include "broker/core/core.h"
#include "broker/db/db.h"

/*
 * Lists a submission as unfinished. The entry is empty if the submission is a batch or sends
 * files, and a restart then reads the full records.
 */
void restart_index_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                        const struct job_template *template);
/* Rebuilds the saved template. `request` is the one that the core finds for `entry->request`. */
struct job_template restart_index_template(const RestartIndexEntry *entry,
                                           struct resource_request *request);
