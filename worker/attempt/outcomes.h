/* Sends the outcomes of ended attempts to the broker, and stores those that it acknowledges. */
#pragma once

#include "worker/attempt/attempt.h"

/*
 * Builds an ended attempt's outcome, with the end of each stream of its log. The broker may have it
 * only after endings_add.
 */
Outcome *outcomes_make(const struct worker *worker, struct arena *arena,
                       const struct attempt *attempt);
/* Returns the steady time at which outcomes_send will send something, or NEVER_US. */
int64_t outcomes_due_us(const struct worker *worker);
/* Sends the outcomes that have not been sent on this connection, if they are due. */
void outcomes_send(struct worker *worker);
/* Saves an acknowledged outcome in the attempt store, in case the broker is restored later. */
void outcomes_archive(struct worker *worker, const struct attempt *attempt);
