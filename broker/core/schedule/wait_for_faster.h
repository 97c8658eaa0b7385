/*
 * A job that fits now may instead wait for a faster GPU that is busy. It does so only once, and
 * gives up when that GPU is overdue.
 */
#pragma once

#include "broker/core/schedule/pass.h"

/* Returns true if the job is to wait for a faster GPU, and has been skipped for this pass. */
bool faster_wait_instead(struct pass *pass, struct job *job, const struct fit_query *query);
/* Returns NULL unless the last pass made the job wait for a faster GPU. */
const struct faster_gpu_wait *faster_wait_of(const struct core *core, const struct job *job);
/* Ends the waits that have run out or whose jobs have left the queue. Call it before a pass. */
void faster_review(struct core *core, int64_t now_us);
/* Returns when the next wait runs out, or NEVER_US. */
int64_t faster_next_us(const struct core *core);
