/* A job that fits now may wait for a faster GPU that is busy, once, and only until it is due. */
#pragma once

#include "broker/core/schedule/pass.h"

/* Returns true if the job is to wait for a faster GPU, and has been skipped for this pass. */
bool faster_wait_instead(struct pass *pass, struct job *job, const struct fit_query *query);
/* NULL unless the last pass had it wait. */
const struct faster_gpu_wait *faster_wait_of(const struct core *core, const struct job *job);
/* At the start of a pass. */
void faster_review(struct core *core, int64_t now_us);
/* When the next wait is given up. */
int64_t faster_next_us(const struct core *core);
