/*
 * Keeps a job from running without a lease. Once the lease has run out the broker may start the job
 * elsewhere, so its processes are frozen until the worker renews the lease or has them killed.
 * The stopwatch pauses meanwhile. Only the watchdog freezes and thaws, and it holds its lock.
 */
#pragma once

#include "worker/ipc/supervisor.h"

/* Freezes or thaws the job as its lease demands. Returns the steady time of the next review. */
int64_t freezer_review(const struct status_control *control, uint32_t lease_s);
/* Does nothing unless the job is frozen. Its cgroup would otherwise freeze the next job too. */
void freezer_thaw(const struct status_control *control);

/*
 * Nobody could freeze a job whose supervisor and worker had both been killed. So the kernel is told
 * to kill this process group when the supervisor dies, or closes the pipe that `ends` then holds.
 */
void freezer_tie_group(pid_t group, int ends[2]);
