/* The attempts that this worker holds: carries out what attempt_state.h decides for each. */
#pragma once

#include "worker/worker.h"

/* Picks up what an earlier worker left running, or left unreported. */
void attempts_recover(struct worker *worker);
/* Leaves the jobs running. Close the supervisors first. */
void attempts_free(struct worker *worker);

void attempts_stop(struct worker *worker, const Stop *stop);
/* Stops them all. */
void attempts_give_up(struct worker *worker, const char *reason);
void attempts_signal(struct worker *worker, const JobSignal *signal);
void attempts_warn(struct worker *worker, const Stop *warning);
/*
 * Tells the supervisors the worker's `contact_us`, from which their leases run. A lease that has
 * run out is renewed only by attempts_thaw, since another attempt may have started meanwhile.
 */
void attempts_renew(struct worker *worker);
void attempts_thaw(struct worker *worker, const AttemptId *id);
void attempts_hear_supervisors(struct worker *worker);
/* Ends those that are over and have left nothing. Returns when to call it again. */
int64_t attempts_clear(struct worker *worker);
/* Commits the ledger, and then does what had to wait for that. */
void attempts_commit(struct worker *worker);

bool attempts_hold(void *worker, uint64_t job_id);
