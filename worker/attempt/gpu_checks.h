#pragma once

#include "worker/worker.h"

/*
 * Asks the driver if that is due, or lets go of it on a drained node whose GPUs have no job.
 * Returns when to call this and gpu_checks_hear again.
 */
int64_t gpu_checks_ask(struct worker *worker, int64_t interval_us);
/* Takes the driver's answer, if it has come, and acts on what it means for each attempt. */
void gpu_checks_hear(struct worker *worker);
