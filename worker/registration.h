#pragma once

#include "worker/worker.h"

/*
 * Opens a connection: what the node has and holds. A broker that was restored from a backup is
 * first told of every attempt since job `recall_from_id`; 0 asks for none.
 */
void registration_send(struct worker *worker, uint64_t recall_from_id);
