/*
 * Counts the jobs of an array or batch by state, for commands that are given the id of the whole.
 */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/print/json_out.h"
#include "tools/submit/context.h"

enum {
    GROUP_STATE_COUNT = JOB_STATE__PREEMPTED + 1,
    GROUP_MOST_NAMED = 10
};

struct group_counts {
    uint64_t id; /* the array's or batch's id; 0 if a single job was asked for */
    uint32_t by_state[GROUP_STATE_COUNT];
    uint32_t unsuccessful; /* how many jobs ended in a state other than COMPLETED */
    uint32_t unsuccessful_indices[GROUP_MOST_NAMED];
};

/* `job` is the broker's answer for `ref`. Counts nothing unless `ref` means a whole group. */
bool group_counts_fetch(struct context *context, const JobRef *ref, const JobInfo *job,
                        struct group_counts *counts);
/* Returns a text like "9 COMPLETED, 3 FAILED". */
const char *group_counts_text(struct arena *arena, const struct group_counts *counts);
/* Names the first few unsuccessful jobs, like "12_3 12_7". The text is empty if there are none. */
const char *group_counts_unsuccessful(struct arena *arena, const struct group_counts *counts);
/* Returns an object with a count for each state that occurs, or null for a single job. */
json_t *group_counts_json(const struct group_counts *counts);

/*
 * If `ref` means a whole group, prints its counts. Call it after printing the details of one of its
 * jobs.
 */
void group_counts_print(struct context *context, const JobRef *ref, const JobInfo *job);
/* If `ref` means a whole group, says on standard error that the log was that of only one of its
 * jobs. */
void group_counts_mention_log(struct context *context, JobRef *ref, const JobInfo *job);
