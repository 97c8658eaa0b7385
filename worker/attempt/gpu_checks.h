/*
 * Checks an attempt's GPUs against the driver's answers: before the job starts, while it runs, and
 * after it has failed. See worker/node/gpus.h for the rounds in which the driver is asked.
 */
#pragma once

#include "worker/attempt/attempt.h"

/* Requests a round for a staged attempt. Returns EVENT_GPUS_USABLE if there is nothing to check. */
enum attempt_event gpu_checks_begin(struct worker *worker, struct attempt *attempt);
/*
 * Asks the driver if a round is due. On a drained node without GPU jobs it closes the driver
 * instead. Returns the steady time by which to call this and gpu_checks_receive again.
 */
int64_t gpu_checks_ask(struct worker *worker, int64_t interval_us);
/* Updates the worker's GPUs from the driver's answer. Returns false if none has come. */
bool gpu_checks_receive(struct worker *worker);
/*
 * Applies the latest answer to one attempt. For one that waits to start, it may return
 * EVENT_GPUS_USABLE or EVENT_ENDED. A running job's use is sampled, or the job is stopped if its
 * GPU is lost. A failed job's end reason is replaced if the hardware was at fault.
 */
enum attempt_event gpu_checks_apply(struct worker *worker, struct attempt *attempt);
