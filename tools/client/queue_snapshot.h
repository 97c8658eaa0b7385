/*
 * Reads the queue snapshot: the place of every unfinished job, in a few bytes each. The console and
 * the web page read it at every change, and `gpool queue` reads it with labels.
 *
 * JobQuery could list the same jobs, but it packs and unpacks a message for each, where the
 * snapshot has one list for each field. With 10,000 waiting jobs, `gpool queue` and the broker
 * together take about 20 ms of processor time with the snapshot. They take 1.4 times as much with a
 * JobList that has only the table's fields, and 3.8 times as much with a full one.
 */
#pragma once

#include "tools/client/job_list.h"

struct snapshot_job {
    struct job_place place;
    uint32_t stage, ordinal; /* see QueueSnapshot */
    int32_t priority;
    const char *reason;
    /* The rest is set only if labels were asked for, and the job has never started. */
    char *user, *name, *gpu_model;
    uint64_t array_id; /* or 0 */
    uint32_t gpus, time_limit_s, index;
};

struct queue_snapshot_reader {
    struct arena *arena; /* holds the texts that `take` is given */
    bool wants_labels;
    void (*take)(void *context, const struct snapshot_job *job);
    void *context;
};

/* Calls the reader's `take` for each job, in order of id. */
bool client_read_queue_snapshot(struct client *client, struct queue_snapshot_reader reader,
                                struct error *error);
