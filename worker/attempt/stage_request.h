/* Builds the request that tells gpool-stager which files an attempt gets, and which it returns. */
#pragma once

#include "worker/attempt/worker_state.h"

/* The name of an attempt's saved request and of its private copy: JOB-EPOCH-SERIAL. */
struct stage_name {
    char text[64];
};

struct stage_name stage_name_of(const AttemptId *id);
bool stage_name_parse(const char *name, AttemptId *id);

/* Returns NULL for a job that sends and fetches nothing. */
const StageRequest *stage_request_make(const struct worker *worker, struct arena *arena,
                                       const Assignment *assignment,
                                       const struct verified_job *job);
/* Returns whether the request is saved, as it is from staging until the outputs have been sent. */
bool stage_request_exists(const struct worker *worker, const AttemptId *id);
