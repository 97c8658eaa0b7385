/*
 * gpool-worker offers one machine to a grid and runs the jobs that the broker assigns to it.
 *
 * This folder has the program's start-up (main.c), its single-threaded loop (loop.c), and the
 * exchanges with the broker that are not steps of an attempt: registration, tunnels and a planned
 * shutdown. worker/attempt has the life of a job, and defines `struct worker`.
 *
 * This folder may use base, proto, store and every folder in worker/ except libexec.
 */
#pragma once

#include "worker/attempt/worker_state.h"
#include "worker/shutdown.h"

/* Recovers what an earlier worker process left. Everything that the worker owns must be open. */
void worker_start(struct worker *worker);
/* Does everything that is due, without blocking. Returns the steady time of the next step. */
int64_t worker_step(struct worker *worker);
/*
 * Steps the worker whenever something happens. It returns when `stop_fd` becomes readable, unless
 * a shutdown is planned; then it returns when that shutdown is over.
 */
void worker_run(struct worker *worker, struct shutdown_plan *shutdown, int stop_fd);
/* Frees the worker's memory, and leaves its jobs running. */
void worker_stop(struct worker *worker);
