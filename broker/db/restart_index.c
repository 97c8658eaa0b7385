#include "broker/db/restart_index.h"

void digest_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                 const struct job_order *order)
{
    SubmissionDigest digest = SUBMISSION_DIGEST__INIT;

    if (record->spec_count == 1 && !record->parcel) {
        digest.user_id = record->user_id;
        digest.job_count = record->job_count;
        digest.submitted_us = record->submitted_us;
        digest.directory = order->directory;
        digest.demand = demand_key(order->demand);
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

const SubmissionDigest *digest_recover(struct broker *broker, struct scan *unfinished)
{
    const SubmissionDigest *digest =
        scan_load(unfinished, &broker->arena, &submission_digest__descriptor);
    struct job_order order = {
        .demand = digest->job_count ? demand_of_key(&broker->core.demands, digest->demand) : NULL,
        .hold = digest->hold,
        .max_attempts = (uint8_t)digest->max_attempts,
        .nice = digest->nice,
        .throttle = digest->throttle,
        .name_hash = digest->name_hash,
        .deadline_us = digest->deadline_us,
        .directory = digest->directory,
        .is_replica = digest->is_replica};

    if (!order.demand)
        return NULL;
    core_submit(&broker->core, key_last_id(&unfinished->key), digest->user_id, digest->submitted_us,
                digest->job_count, &order, 1);
    core_drop_order(&broker->core, &order);
    return digest;
}
