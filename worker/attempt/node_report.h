/* Tells the broker what this node has, what condition it is in, and what its jobs are using. */
#pragma once

#include "worker/attempt/worker_state.h"

/* The caller must send what these two return, since they record it as reported. */
Inventory *node_report_inventory(struct worker *worker, struct arena *arena);
Condition *node_report_condition(struct worker *worker, struct arena *arena);
/* Sends a report at once if a change affects scheduling, and otherwise with each heartbeat. */
void node_report_send(struct worker *worker);
