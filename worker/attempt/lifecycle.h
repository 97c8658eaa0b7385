/*
 * The steps of an attempt's life, in order. The worker's loop calls these when a message or a
 * result arrives, and nothing else changes an attempt's state.
 */
#pragma once

#include "worker/attempt/attempt.h"

/* Adds an attempt. One that this node cannot or may not run ends at once, with the reason. */
void attempts_assign(struct worker *worker, const Assignment *assignment);
/* Reads the stagers' results, and starts the stagers that are due. */
void attempts_poll_staging(struct worker *worker);
/* Reads the GPU driver's answer, if it has come, and applies it to each attempt. */
void attempts_poll_gpus(struct worker *worker);
/* Commits the attempt store, then launches the ready attempts and frees the acknowledged ones. */
void attempts_commit(struct worker *worker);
/* Reads the results of the supervisors whose jobs are over. */
void attempts_poll_supervisors(struct worker *worker);
/* Kills the orphans of ended jobs, and ends attempts that have none. Returns when to retry. */
int64_t attempts_clean_up(struct worker *worker);
/* Archives an outcome that the broker has saved. The next commit frees its attempt. */
void attempts_acknowledge(struct worker *worker, const Acknowledgement *acknowledgement);

/* These can come at any step. */
void attempts_stop(struct worker *worker, const Stop *stop);
/* Stops every attempt. They end as lost, so their jobs may run again on another node. */
void attempts_stop_all(struct worker *worker, const char *reason);
/* Has the unacknowledged outcomes sent again. Call it for each new connection. */
void attempts_report_again(struct worker *worker);
/* Loads the attempts that an earlier worker process left running, or left unacknowledged. */
void attempts_recover(struct worker *worker);
