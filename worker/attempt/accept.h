/* Decides whether this node runs an assignment, and prepares all that its launch needs. */
#pragma once

#include "worker/attempt/attempt.h"

/*
 * Verifies the assignment, builds the launch spec, and adds the attempt to the attempt store.
 * Returns EVENT_ENDED, with the end reason set, if the node refuses the job; EVENT_NONE if a stager
 * has started to fetch its files; and EVENT_STAGED if it needs no stager.
 */
enum attempt_event accept_assignment(struct worker *worker, struct attempt *attempt,
                                     const Assignment *assignment);
