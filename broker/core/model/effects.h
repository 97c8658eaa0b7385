#pragma once

#include "proto/job.pb-c.h"
#include "proto/records.pb-c.h"

enum effect_kind {
    EFFECT_SAVE,      /* save the record */
    EFFECT_START,     /* save it, and send the job to its node */
    EFFECT_RESEND,    /* send the job to its node again */
    EFFECT_STOP,      /* save it, and tell its node to stop the job */
    EFFECT_WARN,      /* have its node tell the job the record's reason */
    EFFECT_CONFIRM,   /* a job that was_handed_back before has really started this time */
    EFFECT_THAW,      /* tell its node that the frozen attempt may go on */
    EFFECT_GIVE_UP,   /* tell its node to end the attempt, which another has replaced */
    EFFECT_END,       /* save it; it is final */
    EFFECT_REQUEUE,   /* file it among the job's earlier attempts */
    EFFECT_SAVE_NODE, /* save the record of node `id` */
    EFFECT_RETIRE, /* all jobs of `submission_id` have ended; `id` says whether it has a parcel */
    EFFECT_SAVE_TURN,      /* save the turn of `user_id` */
    EFFECT_SAVE_RUN_TIMES, /* save those of `user_id` for the name of hash `id`; NULL removes them
                            */
};

/* Whether a node has given the job back unstarted, before the dispatch that this record is of. */
static inline bool was_handed_back(const JobRecord *record)
{
    return record->serial > record->attempts;
}

struct effect {
    enum effect_kind kind;
    uint32_t user_id;
    uint64_t id, submission_id;
    JobRecord *record;
    const struct submission *submission; /* for EFFECT_RETIRE */
    const UserTurn *turn;
    const RunTimes *run_times;
};
