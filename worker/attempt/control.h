/* What the broker can ask of a running job without ending it. These ignore any other attempt. */
#pragma once

#include "worker/attempt/attempt.h"

void control_signal(struct worker *worker, const JobSignal *signal);
/* Adds the warning's text to the job's output. */
void control_warn(struct worker *worker, const Stop *warning);
/*
 * Answers a query for the log of any attempt, even one that has ended. If the query is from
 * `gpool run`, this also lets the job write `most_unread_bytes` past what was read.
 */
void control_read_log(struct worker *worker, const LogQuery *query);
/*
 * Extends each running job's lease, counting from the worker's `contact_us`. A lease that has run
 * out is not renewed, because the broker may have started another attempt of that job meanwhile.
 */
void control_renew_leases(struct worker *worker);
/* Renews a lease that has run out, when the broker has confirmed that the job may continue. */
void control_thaw(struct worker *worker, const AttemptId *id);
/*
 * What a job submits after its site's sealing key has changed must be sealed to the new key. Call
 * the first function at a change, and the second in each step, since a job may be yet to start.
 */
void control_outdate_credentials(struct worker *worker);
void control_renew_credentials(struct worker *worker);
