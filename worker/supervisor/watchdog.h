/*
 * A supervisor writes its job's output, and so can be stuck in a filesystem that hangs. This thread
 * then keeps the lease, the time limit and a stop in its place.
 */
#pragma once

#include "worker/supervisor/order.h"

bool watchdog_start(const struct slot *slot);
/* For the job that has just started. */
void watchdog_arm(uint32_t lease_s, int64_t limit_us);
/* The supervisor will be back by this steady time; NEVER_US once the job is over. */
void watchdog_promise(int64_t back_us);
/* Whether it has signalled the job. */
bool watchdog_has_acted(void);
