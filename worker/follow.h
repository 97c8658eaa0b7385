/*
 * Follows the worker's site to another grid.
 *
 * Job ids start afresh there, so the worker must be rid of all that the former grid's ids name
 * before it dials the new broker. The file `former-grids` counts the grids that it has cleared
 * away. While the membership lists more, the work is unfinished, and a restarted worker takes it up
 * again.
 */
#pragma once

#include "worker/attempt/worker_state.h"

/* Takes up an unfinished change of grid. Call it once the attempts are recovered. */
void follow_start(struct worker *worker);
/* Acts on a notice that the broker has given. Returns false while the worker must not dial. */
bool follow_step(struct worker *worker);
