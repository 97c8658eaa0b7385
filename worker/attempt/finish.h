/* Works out how an attempt ended, and does what must be done before the broker is told. */
#pragma once

#include "worker/attempt/attempt.h"

/* When a supervisor finished, compared with the start of this worker process and of the machine. */
enum result_age {
    RESULT_IS_FRESH,
    RESULT_PREDATES_WORKER,
    RESULT_PREDATES_BOOT
};

/* Sets the end reason from the status file of a supervisor that has finished, died or vanished. */
void finish_read_status(struct worker *worker, struct attempt *attempt, enum result_age age);
/*
 * Kills the attempt's orphans. Returns EVENT_ENDED once there are none and no GPU check is pending.
 * If it must be called again by some steady time, it lowers `*retry_us` to that time.
 */
enum attempt_event finish_clean_up(struct worker *worker, struct attempt *attempt,
                                   int64_t *retry_us);
/* Frees the ended attempt's cores, completes its outcome, and marks that as due to be sent. */
void finish_attempt(struct worker *worker, struct attempt *attempt);
