/*
 * Keeps a job from running without a lease. Once the lease has run out the broker may start the job
 * elsewhere, so its processes are frozen until the worker renews the lease or has them killed. The
 * stopwatch pauses meanwhile. Freezing and thawing happen only under the watchdog's lock.
 */
#pragma once

#include "worker/ipc/supervisor.h"

/* Freezes or thaws the job as its lease demands. Returns the steady time of the next review. */
int64_t freezer_review(const struct status_control *control, uint32_t lease_s);
/* Thaws the job if it is frozen. Call it at the job's end, or the cgroup would freeze the next. */
void freezer_thaw(const struct status_control *control);

/*
 * Has the kernel kill this process group when the supervisor dies or closes `ends`, a new pipe.
 * Otherwise nothing could freeze a job whose supervisor and worker had both been killed.
 */
void freezer_kill_group_on_exit(pid_t group, int ends[2]);
