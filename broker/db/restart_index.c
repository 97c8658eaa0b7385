#include "broker/db/restart_index.h"

void restart_index_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                        const struct job_template *template)
{
    RestartIndexEntry entry = RESTART_INDEX_ENTRY__INIT;

    if (record->spec_count == 1 && !record->manifest) {
        entry.user_id = record->user_id;
        entry.job_count = record->job_count;
        entry.submitted_us = record->submitted_us;
        entry.directory = template->directory;
        entry.request = request_key(template->request);
        entry.hold = template->hold;
        entry.max_attempts = template->max_attempts;
        entry.nice = template->nice;
        entry.throttle = template->throttle;
        entry.name_hash = template->name_hash;
        entry.deadline_us = template->deadline_us;
        entry.is_replica = template->is_replica;
    }
    store_save(store, TABLE_UNFINISHED, key_of_id(id), &entry);
}

struct job_template restart_index_template(const RestartIndexEntry *entry,
                                           struct resource_request *request)
{
    return (struct job_template){.request = request,
                                 .hold = entry->hold,
                                 .max_attempts = (uint8_t)entry->max_attempts,
                                 .nice = entry->nice,
                                 .throttle = entry->throttle,
                                 .name_hash = entry->name_hash,
                                 .deadline_us = entry->deadline_us,
                                 .directory = entry->directory,
                                 .is_replica = entry->is_replica};
}
