/* The list of the attempts that the worker holds in memory. */
#pragma once

#include "worker/attempt/attempt.h"

struct attempt *attempts_add(struct worker *worker, const AttemptId *id, enum attempt_state state);
/* Frees the attempt. Its supervisor and its record in the attempt store are left alone. */
void attempts_remove(struct worker *worker, struct attempt *attempt);
/* Frees all attempts, and leaves their jobs running. Close the supervisors first. */
void attempts_free(struct worker *worker);

/* Returns NULL if the worker does not hold this attempt, or if `id` is NULL. */
struct attempt *attempts_find(const struct worker *worker, const AttemptId *id);
/* Returns whether the worker holds any attempt of this job. */
bool attempts_have_job(const struct worker *worker, uint64_t job_id);
