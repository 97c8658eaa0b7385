/* The worker's answer to the broker's welcome, at the start of each connection. */
#pragma once

#include "worker/attempt/worker_state.h"

/*
 * Tells the broker what the node has and which attempts it holds. If the broker was restored from
 * a backup, its welcome names a job id, and it is first told of every attempt from that job on.
 */
void registration_send(struct worker *worker, const Welcome *welcome);
