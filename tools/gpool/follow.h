/* Copies a job's log to standard output, and its separate stderr, if any, to standard error. */
#pragma once

#include "proto/job_spec.h"
#include "tools/gpool/command.h"

struct follow {
    JobRef *ref;
    bool wait; /* until the job has ended */
    uint64_t offsets[STREAM_COUNT];
    uint32_t serial;    /* of the attempt that they belong to */
    const JobInfo *job; /* set once the job has ended and all is copied */
    bool output_failed;
};

/* After a failure, a further call goes on where this one stopped. */
bool follow_log(struct context *context, struct follow *follow);
