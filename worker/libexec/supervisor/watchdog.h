/*
 * A supervisor's main thread writes its job's output, and so can be stuck in a filesystem that
 * hangs. The watchdog thread then enforces the time limit and the worker's stop in its place. It
 * enforces the lease at all times.
 */
#pragma once

#include "worker/ipc/supervisor.h"

bool watchdog_start(const struct status_file *status);
/* Call it when a job has started. Either number may be 0 for no limit. */
void watchdog_arm(uint32_t lease_s, uint32_t time_limit_s);
/* The main thread will call again by this steady time. If it is late, the watchdog takes over. */
void watchdog_check_in(int64_t back_us);
/* Call it when the job is over. */
void watchdog_disarm(void);
/* Whether the watchdog has signalled the job to end. */
bool watchdog_has_acted(void);
