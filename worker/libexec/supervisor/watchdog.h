/*
 * A supervisor writes its job's output, and so can be stuck in a filesystem that hangs. This thread
 * then enforces the time limit and a stop in its place. It enforces the lease at all times.
 */
#pragma once

#include "worker/ipc/supervisor.h"

bool watchdog_start(const struct status_file *status);
/* For the job that has just started. Either number is 0 for none. */
void watchdog_arm(uint32_t lease_s, uint32_t time_limit_s);
/* The supervisor will be back by this steady time. */
void watchdog_promise(int64_t back_us);
/* The job is over. */
void watchdog_disarm(void);
/* Whether it has signalled the job to end. */
bool watchdog_has_acted(void);
