/* Which jobs squeue, sacct, scancel and scontrol are about. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/slurm/front_ends.h"

/* Slurm forgets a job this long after its end, and until then squeue and scontrol show it. */
#define RECENT_US (300 * SECOND_US)

/* The texts are lists, and NULL where anything will do. */
struct selection {
    const char *ids, *users, *states, *partitions, *names, *accounts, *qos, *nodes;
    int64_t since_us, until_us; /* it had not ended before, and was submitted by; 0 for any */
    bool folds_arrays;          /* an array's waiting tasks make one row */
};

struct job_row {
    struct context *context;
    const JobInfo *job;
    const char *indices; /* of the tasks that it stands for, like 1,3-7%2; NULL for one job */
    int64_t now_us;
    size_t place;
    const JobInfo *details; /* see job_row_details */
    bool has_asked;
    bool stands_for_array; /* so its raw id is the array's */
};

struct job_rows {
    struct job_row *items; /* running, waiting in queue order, held, finished */
    size_t count;
    bool has_found_id; /* one of the ids names a job, though it may be left out */
};

/* Exits on an id or a state that is none. */
bool selection_find(struct context *context, const struct usage *usage,
                    const struct selection *selection, struct job_rows *rows);
/* The job with its spec and files; NULL if the caller may not see those. */
const JobInfo *selection_row_details(struct job_row *row);
/* "12", "12_3", or "12_[1,3-7]" for several; a step's ".0" is left off. Exits on wrong usage. */
JobRef *selection_parse_ids(struct arena *arena, const struct usage *usage, const char *list,
                            size_t *count);
const char *selection_job_partition(struct arena *arena, const JobInfo *job);
/* PD, R, CD and so on. */
const char *selection_state_code(JobState state);
