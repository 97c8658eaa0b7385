/* Copies a job's log to standard output, and its separate stderr, if any, to standard error. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/submit/context.h"

struct follow {
    JobRef *ref;
    bool wait;      /* until the job has ended */
    bool is_pacing; /* the job waits for this reader, which gets every attempt's log */
    uint64_t offsets[STREAM_COUNT];
    uint32_t serial;            /* of the attempt that they belong to */
    const JobInfo *job;         /* set once the job has ended and all is copied */
    int64_t node_away_since_us; /* or 0 */
    bool output_failed;
    bool is_incomplete;      /* part of the log was lost, and the user has been told */
    bool has_earlier_output; /* an attempt before the last wrote to standard output */
};

/* After a failure, a further call goes on where this one stopped. */
bool follow_log(struct context *context, struct follow *follow);

command command_logs;
