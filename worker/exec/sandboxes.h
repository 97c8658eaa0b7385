/*
 * The worker's side of guests' sandboxes: whether it can make one, what it orders for a job, and
 * removing the temporary folders that are left afterwards. See sandbox/sandbox.h.
 */
#pragma once

#include "worker/auth/verify.h"
#include "worker/ipc/sandbox.h"

struct worker;

struct sandboxes {
    struct error fault; /* why none can be made, as the last trial found; or empty */
    int trial_fd;       /* the output of the trial that is under way, or 0 */
    int64_t tried_us, seen_launch_fault_us;
    VEC(AttemptId) with_folders; /* the attempts that may have a temporary folder */
};

/* Finds the folders that an earlier worker left, and waits a moment for the first trial. */
void sandboxes_open(struct worker *worker);
void sandboxes_close(struct sandboxes *sandboxes);
/* Returns the steady time by which to call it again. */
int64_t sandboxes_step(struct worker *worker);
/* For a guest's job. END_REASON_NONE if it may run; otherwise how it ends, with the cause. */
EndReason sandboxes_plan(struct worker *worker, struct arena *arena, const AttemptId *id,
                         const struct verified_job *job, const struct sandbox_request **planned,
                         struct error *error);
