/* How the jobs of an array or batch stand, for commands that are given the id of the whole. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/print/json_out.h"
#include "tools/submit/context.h"

enum {
    GROUP_STATE_COUNT = JOB_STATE__PREEMPTED + 1,
    GROUP_MOST_NAMED = 10
};

struct group_counts {
    uint64_t id; /* of the array or batch; 0 if one job was asked for */
    uint32_t by_state[GROUP_STATE_COUNT];
    uint32_t unsuccessful; /* the jobs that ended in any other way than COMPLETED */
    uint32_t unsuccessful_indices[GROUP_MOST_NAMED];
};

/* `job` is the broker's answer for `ref`. Counts nothing unless `ref` means a whole group. */
bool group_counts_fetch(struct context *context, const JobRef *ref, const JobInfo *job,
                        struct group_counts *counts);
/* Like "9 COMPLETED, 3 FAILED". */
const char *group_counts_text(struct arena *arena, const struct group_counts *counts);
/* The first of the unsuccessful jobs, like "12_3 12_7"; empty if there is none. */
const char *group_counts_unsuccessful(struct arena *arena, const struct group_counts *counts);
/* An object with the states that occur as its keys, or null. */
json_t *group_counts_json(const struct group_counts *counts);

/* These two add the counts to what a command has said of one job, if `ref` means a whole group. */
void group_counts_print(struct context *context, const JobRef *ref, const JobInfo *job);
/* This one writes to standard error. `job` may be NULL. */
void group_counts_mention_log(struct context *context, JobRef *ref, const JobInfo *job);
