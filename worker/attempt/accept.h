/* From an assignment to an attempt that is in the ledger, with its order ready. */
#pragma once

#include "worker/worker.h"

/* One that this node cannot or may not run ends at once, with the cause. */
void acceptance_decide(struct worker *worker, const Assignment *assignment);
