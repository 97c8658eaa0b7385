#include "broker/service/files.h"

#include <inttypes.h>

#include "base/parse/units.h"
#include "broker/filestore/filestore.h"

struct bucket_id bucket_id_of_user(struct broker *broker, uint32_t user_id)
{
    struct bucket_id bucket;

    snprintf(bucket.name, sizeof(bucket.name), BUCKET_OF_USER "%s",
             core_user(broker->core, user_id)->name);
    return bucket;
}

struct bucket_id bucket_id_of_attempt(uint32_t user_id, uint64_t job_id, const JobRecord *attempt)
{
    struct bucket_id bucket;

    snprintf(bucket.name, sizeof(bucket.name), BUCKET_OF_JOB "%u-%" PRIu64 "-%u", user_id, job_id,
             attempt->serial);
    return bucket;
}

int64_t files_time_left_us(const struct broker *broker, const JobRecord *attempt)
{
    return attempt->ended_us + broker->config.keep_files_s * SECOND_US - broker->now_us;
}

void files_hold(struct broker *broker, const SubmissionRecord *submission, int holds)
{
    if (!broker->filestore || !submission || submission->manifest_id.len != HASH_BYTES)
        return;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){
        FILESTORE_HOLD, .bucket = bucket_id_of_user(broker, submission->user_id), .holds = holds};
    buffer_add(&task->bytes, submission->manifest_id.data, HASH_BYTES);
    filestore_post(broker->filestore, task);
}

void files_set_rules(struct broker *broker)
{
    if (!broker->filestore)
        return;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){FILESTORE_RULES,
                                    .quota_bytes = broker->config.send_quota_mib * MIB_BYTES,
                                    .keep_us = broker->config.keep_files_s * SECOND_US};
    filestore_post(broker->filestore, task);
}
