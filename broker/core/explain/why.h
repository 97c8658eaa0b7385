/*
 * This folder explains the scheduler's decisions to users: why a job waits, as sentences (here) or
 * as one of Slurm's words (reasons.h), and which GPUs are free to a user (availability.h). It asks
 * the scheduler's own tests, so that the two cannot disagree, and starts no job. This folder may
 * use the core's search, model, queue, fit, jobs and schedule folders, and base, base/parse and
 * proto/model.
 */
#pragma once

#include "broker/core/model/state.h"

/* Fills in the answer to `gpool why`. Schedule first, so that the job is not about to start. */
void why_explain(struct core *core, struct job *job, bool any_site, int64_t now_us,
                 struct arena *arena, Explanation *out);
