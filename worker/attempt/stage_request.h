/* The order that tells gpool-stager which files an attempt gets and which of them go back. */
#pragma once

#include "worker/auth/verify.h"

struct worker;

/* What an attempt's order and its private copy are called on disk. */
struct stage_name {
    char text[64];
};

struct stage_name stage_name_of(const AttemptId *id);
bool stage_name_parse(const char *name, AttemptId *id);

/* Returns NULL for a job that sends and fetches nothing. */
const StageRequest *stage_request_make(const struct worker *worker, struct arena *arena,
                                       const Assignment *assignment,
                                       const struct verified_job *job);
/* Whether a stager has saved the attempt's order, and its outputs have yet to be sent. */
bool stage_request_exists(const struct worker *worker, const AttemptId *id);
