/* What the broker is told of attempts: their usage, and their outcomes until it acknowledges them.
 */
#pragma once

#include "worker/worker.h"

/* Sends the outcomes that this connection has not had, once they are due. */
void reports_send(struct worker *worker);
/* The steady time at which they are, or NEVER_US without any. */
int64_t reports_due_us(const struct worker *worker);
void reports_acknowledge(struct worker *worker, const Acknowledgement *acknowledgement);
void reports_add_usage(struct worker *worker, struct arena *arena, Condition *condition);
