/* As in Slurm, a job that could no longer end by its --deadline is cancelled before it starts. */
#pragma once

#include "broker/core/model/state.h"

/* After each change of the job's phase. */
void deadlines_note(struct core *core, const struct job *job);
void deadlines_review(struct core *core, int64_t now_us);
int64_t deadlines_next_us(const struct core *core);
