#include "broker/db/restart_index.h"

void restart_index_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                        const struct job_template *order)
{
    RestartIndexEntry digest = RESTART_INDEX_ENTRY__INIT;

    if (record->spec_count == 1 && !record->manifest) {
        digest.user_id = record->user_id;
        digest.job_count = record->job_count;
        digest.submitted_us = record->submitted_us;
        digest.directory = order->directory;
        digest.request = request_key(order->request);
        digest.hold = order->hold;
        digest.max_attempts = order->max_attempts;
        digest.nice = order->nice;
        digest.throttle = order->throttle;
        digest.name_hash = order->name_hash;
        digest.deadline_us = order->deadline_us;
        digest.is_replica = order->is_replica;
    }
    store_save(store, TABLE_UNFINISHED, key_of_id(id), &digest);
}

const RestartIndexEntry *restart_index_recover(struct broker *broker, struct scan *unfinished)
{
    const RestartIndexEntry *digest =
        scan_load(unfinished, &broker->arena, &restart_index_entry__descriptor);
    struct job_template order = {
        .request =
            digest->job_count ? request_of_key(&broker->core.requests, digest->request) : NULL,
        .hold = digest->hold,
        .max_attempts = (uint8_t)digest->max_attempts,
        .nice = digest->nice,
        .throttle = digest->throttle,
        .name_hash = digest->name_hash,
        .deadline_us = digest->deadline_us,
        .directory = digest->directory,
        .is_replica = digest->is_replica};

    if (!order.request)
        return NULL;
    core_submit(&broker->core, key_last_id(&unfinished->key), digest->user_id, digest->submitted_us,
                digest->job_count, &order, 1);
    core_drop_template(&broker->core, &order);
    return digest;
}
