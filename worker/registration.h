#pragma once

#include "worker/worker.h"

/*
 * Opens a connection: what the node has and holds. A broker that was restored from a backup is
 * first told of every attempt since the job that its welcome names.
 */
void registration_send(struct worker *worker, const Welcome *welcome);
