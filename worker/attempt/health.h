/* Whether this node can take jobs, and the report that tells the broker. A fault passes by itself.
 */
#pragma once

#include "worker/worker.h"

/* Why it can take none, or "". */
const char *health_fault(struct worker *worker);
void health_check_disk(struct worker *worker);
/* Sets the node aside for a while, or until health_note_release. */
void health_note_launch_fault(struct worker *worker, const char *cause);
/* A job has given back what it held, which may be what the next one lacked. */
void health_note_release(struct worker *worker);
void health_note_round_trip(struct worker *worker, int64_t sent_us);

/* These two count as told. */
Condition *health_condition(struct worker *worker, struct arena *arena);
Inventory *health_inventory(struct worker *worker, struct arena *arena);
/* Sends at once what changes the scheduling, and samples with the next heartbeat. */
void health_report(struct worker *worker);
