/*
 * The rows of `gpool queue`. Jobs that have never started come from the queue snapshot, and only
 * the others are read in full.
 */
#pragma once

#include "tools/client/job_list.h"

/* This is kept small, since touching new memory is the main cost of a long listing. */
struct queue_row {
    struct job_place place;
    const char *user, *name, *reason;
    Resources *request;  /* has at least GPUs and time limit; often shared */
    const JobInfo *full; /* NULL only for a job that has never started */
    uint64_t array_id;   /* or 0 */
    uint32_t ordinal, index;
};

struct queue_rows {
    VEC(struct queue_row) jobs;
    int64_t now_us; /* the broker's clock, if any job was read in full */
};

/*
 * Lists jobs in the order of client_list_jobs. A NULL query asks for all unfinished jobs, and only
 * that uses the snapshot.
 */
bool client_list_queue_rows(struct client *client, struct arena *arena, const JobQuery *query,
                            struct queue_rows *listing, struct error *error);
