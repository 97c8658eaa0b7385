/*
 * A worker without root may run under its account's own systemd, as it does when started from a
 * desktop's terminal. At the account's last logout, logind would stop that systemd and the jobs.
 */
#pragma once

#include "worker/cgroup/subtree.h"

/* If the worker runs so, asks logind to keep the account's processes and shared memory. */
void linger_enable(const struct cgroups *cgroups);
