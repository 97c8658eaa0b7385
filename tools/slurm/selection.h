/* Finds the jobs that the options of squeue, sacct, scancel and scontrol select. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/slurm/front_ends.h"

/* Slurm's squeue and scontrol show a job for this long after it has ended. */
#define RECENT_US (300 * SECOND_US)

/* Each text is a comma-separated list, or NULL to match all jobs. */
struct selection {
    const char *ids, *users, *states, *partitions, *names, *accounts, *qos, *nodes;
    /*
     * A job matches if it had not ended before `since_us`, and was submitted by `until_us`. Either
     * may be 0 for no limit.
     */
    int64_t since_us, until_us;
    bool folds_arrays; /* whether an array's waiting tasks share one row */
};

struct job_row {
    struct context *context;
    const JobInfo *job;
    const char *indices; /* the array tasks in this row, like 1,3-7%2; NULL for a single job */
    int64_t now_us;
    size_t place;           /* its position in the broker's listing */
    const JobInfo *details; /* cached by selection_row_details */
    bool has_asked;
    bool is_doubtful;      /* the job should have had details, and the cause has been printed */
    bool stands_for_array; /* the row then shows the array's id as its raw id */
};

struct job_rows {
    struct job_row *items; /* running, then waiting in queue order, then held, then finished */
    size_t count;
    bool has_found_id; /* whether an id names a job, even one that another filter left out */
};

/* Lists the selected jobs. Exits with a usage error if an id or a state is malformed. */
bool selection_find(struct context *context, const struct usage *usage,
                    const struct selection *selection, struct job_rows *rows);
/* Asks the broker for the job with its spec and files. NULL if the user may not see those. */
const JobInfo *selection_row_details(struct job_row *row);
/*
 * Parses a list of ids like "12", "12_3" or "12_[1,3-7]". A step's suffix, like ".0", is ignored.
 * Exits with a usage error if an id is malformed.
 */
JobRef *selection_parse_ids(struct arena *arena, const struct usage *usage, const char *list,
                            size_t *count);
const char *selection_job_partition(struct arena *arena, const JobInfo *job);
/* Returns Slurm's code for a state, such as PD, R or CD. */
const char *selection_state_code(JobState state);
