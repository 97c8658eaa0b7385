/*
 * Lists jobs in the order that people expect: running, waiting in queue order, held, and finished.
 */
#pragma once

#include "proto/model/queue_snapshot.h"
#include "tools/client/client.h"

enum job_section {
    SECTION_RUNNING,
    SECTION_WAITING,
    SECTION_HELD, /* kept back by a hold, a dependency or its array's throttle */
    SECTION_FINISHED
};

/* What a job is sorted by. It is a copy, so that sorting follows no pointers. */
struct job_place {
    enum job_section section;
    int64_t turn[QUEUE_SNAPSHOT_KEY_PARTS];
    uint64_t id;
};

struct job_place job_place_of(const JobInfo *job);
/* Compares, for qsort, any two structs that start with a job_place. */
int job_places_order(const void *a, const void *b);

struct job_listing {
    VEC(JobInfo *) jobs;
    int64_t now_us; /* the broker's clock */
};

/* Adds the jobs that match the query to the listing, and sorts it. */
bool client_list_jobs(struct client *client, struct arena *arena, JobQuery query,
                      struct job_listing *listing, struct error *error);
