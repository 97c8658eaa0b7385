/* The attempts that this worker holds: carries out what attempt_state.h decides for each. */
#pragma once

#include "worker/worker.h"

/* Picks up what an earlier worker left running, or left unreported. */
void attempts_recover(struct worker *worker);
/* Leaves the jobs running. Close the supervisors first. */
void attempts_free(struct worker *worker);

void attempts_assign(struct worker *worker, const Assignment *assignment);
void attempts_stop(struct worker *worker, const Stop *stop);
void attempts_acknowledge(struct worker *worker, const AttemptId *id);
void attempts_hear_supervisors(struct worker *worker);
/* Opens a connection: what the node has and holds, then every unacknowledged outcome. */
void attempts_register(struct worker *worker);
/* Commits the ledger, and then does what had to wait for that. */
void attempts_commit(struct worker *worker);
