/*
 * A worker without root may run under its account's own systemd, as one started in a desktop's
 * terminal does. At the last logout logind would stop that, and with it the jobs.
 */
#pragma once

#include "worker/cgroup/subtree.h"

/* In that case, asks logind to keep the account's processes and shared memory after a logout. */
void linger_enable(const struct cgroups *cgroups);
