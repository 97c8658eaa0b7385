/* A job that fits now may wait for a faster GPU that is busy, once, and only until it is due. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/*
 * Whether the job, and the jobs behind it that ask for the same, would all finish clearly sooner
 * than `completion_us` from now, each by waiting for one run to end. If so, those runs are theirs
 * for this pass.
 */
bool faster_is_awaited(struct core *core, struct job *job, const struct fit_query *query,
                       int64_t completion_us);
/* NULL unless the last pass had it wait. */
const struct faster_gpu_wait *faster_wait_of(const struct core *core, const struct job *job);
/* At the start of a pass. */
void faster_review(struct core *core, int64_t now_us);
/* When the next wait is given up. */
int64_t faster_next_us(const struct core *core);
