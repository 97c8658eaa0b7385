/* As in Slurm, a job that could no longer end by its --deadline is cancelled before it starts. */
#pragma once

#include "broker/core/model/state.h"

/* Cancels the jobs that have become too late to start. */
void deadlines_review(struct core *core, int64_t now_us);
/* Returns when deadlines_review next has work, or NEVER_US. */
int64_t deadlines_next_us(const struct core *core);
