/* Effects are the saves and the messages that the core asks the broker to carry out. */
#pragma once

#include <stdbool.h>

#include "proto/job.pb-c.h"
#include "proto/records.pb-c.h"

enum effect_kind {
    /* These are about the job `id`, and have its `record`. */
    EFFECT_SAVE,    /* Save the record. */
    EFFECT_START,   /* Save the record, and send the job to its node. */
    EFFECT_RESEND,  /* Send the job to its node again. */
    EFFECT_STOP,    /* Save the record, and tell the node to stop the job. */
    EFFECT_WARN,    /* Have the node pass the record's reason on to the job, as a warning. */
    EFFECT_CONFIRM, /* Announce the start of a job that was_handed_back, which now really runs. */
    EFFECT_THAW,    /* Tell the node that the frozen attempt may go on. */
    EFFECT_ABANDON, /* Tell the node to end the attempt, which a later one has replaced. */
    EFFECT_END,     /* Save the record, which is final. */
    EFFECT_REQUEUE, /* Save the record among the job's earlier attempts. */

    EFFECT_SAVE_NODE,      /* Save the record of node `id`. */
    EFFECT_END_SUBMISSION, /* All jobs of `submission` have ended. */
    EFFECT_SAVE_USER,      /* Save `user_record` for `user_id`. */
    EFFECT_SAVE_RUN_TIMES  /* Save `run_times` for `user_id` and name hash `id`; NULL deletes. */
};

struct effect {
    enum effect_kind kind;
    uint32_t user_id;
    uint64_t id, submission_id;
    JobRecord *record;
    const struct submission *submission;
    const UserRecord *user_record;
    const RunTimes *run_times;
};

/*
 * Whether a node returned the job without starting it, at an earlier dispatch than this record's.
 * Such a dispatch uses up a serial, but not an attempt.
 */
static inline bool was_handed_back(const JobRecord *record)
{
    return record->serial > record->attempts;
}
