/*
 * Copies a job's log to standard output, and its separate error log, if it has one, to standard
 * error. `gpool logs` and `gpool run` both do this.
 */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/client/endings.h"
#include "tools/submit/context.h"

/* An attempt of which the reader has copied some output, and which it has since left. */
struct earlier_log {
    uint64_t tag;
    const struct earlier_log *next;
};

struct follow {
    JobRef *ref;
    bool wait; /* keep copying until the job has ended */
    /*
     * Makes the job wait for this reader, so that none of its output is dropped. The reader gets
     * the log of every attempt.
     */
    bool is_pacing;
    struct signed_job signed_job; /* see follow_start */
    struct results_key key;       /* only for a sealed job, like the next two */
    uint64_t log_tag;             /* of the attempt that is being read, or 0 if not yet known */
    uint64_t nonce;               /* of the last query */
    const struct earlier_log *earlier;
    uint64_t offsets[STREAM_COUNT];
    uint32_t serial;            /* the attempt that the offsets belong to */
    const JobInfo *job;         /* set once the job has ended and its whole log is copied */
    int64_t node_away_since_us; /* when the node was first found unreachable, or 0 */
    bool output_failed;
    bool has_no_log;         /* no node has said anything about the log */
    bool is_incomplete;      /* part of the log was lost, and the user has been told */
    bool has_earlier_output; /* an attempt before the last wrote to standard output */
};

/* Asks for the job, and keeps what is needed to check its log. Returns NULL on failure. */
const JobInfo *follow_start(struct context *context, struct follow *follow);
/* Call follow_start first. After a failure, another call continues where this one stopped. */
bool follow_log(struct context *context, struct follow *follow);

command command_logs;
