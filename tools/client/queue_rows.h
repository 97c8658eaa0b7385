/* The queue in a fraction of the bytes and the time, for those who show only a row of each job. */
#pragma once

#include "tools/client/job_list.h"

/* Kept small, since fresh memory costs more than all the rest. */
struct queue_row {
    struct job_place place;
    const char *user, *name, *reason;
    Resources *request;  /* at least its GPUs and time limit; equal ones mostly share it */
    const JobInfo *full; /* NULL only for one that has never started */
    uint64_t array_id;   /* or 0 */
    uint32_t ordinal, index;
};

struct queue_rows {
    VEC(struct queue_row) jobs;
    int64_t now_us; /* the broker's, if any job is there in full */
};

/* As client_list_jobs. It is quick only for all unfinished jobs, which a NULL query asks for. */
bool client_list_queue_rows(struct client *client, struct arena *arena, const JobQuery *query,
                            struct queue_rows *listing, struct error *error);
