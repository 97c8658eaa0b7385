/*
 * The worker's side of the sandboxes in which guests' jobs run. It finds out by a trial whether a
 * sandbox can be made, describes the sandbox for each job, and removes the job's temporary folder
 * afterwards. worker/sandbox/sandbox.h describes the sandbox itself.
 */
#pragma once

#include "worker/auth/verify.h"
#include "worker/ipc/sandbox.h"

struct worker;

/* All times are by the steady clock. */
struct sandboxes {
    struct error fault; /* why the last trial failed, or empty */
    int trial_fd;       /* reads the output of the running trial; 0 if none runs */
    int64_t last_trial_us;
    int64_t seen_launch_fault_us; /* the `launch_fault_until_us` that last caused a trial */
    VEC(AttemptId) with_folders;  /* the attempts and trials that may have a temporary folder */
};

/* Finds the folders that an earlier worker left, and waits some seconds for the first trial. */
void sandboxes_open(struct worker *worker);
void sandboxes_close(struct sandboxes *sandboxes);
/* Runs trials and removes unused folders. Returns the steady time by which to call it again. */
int64_t sandboxes_step(struct worker *worker);
/*
 * Describes the sandbox for a guest's job in `*planned`. Returns END_REASON_NONE if the job may
 * run, or else the reason for a refusal, with its text in `error`.
 */
EndReason sandboxes_plan(struct worker *worker, struct arena *arena, const AttemptId *id,
                         const struct verified_job *job, const struct sandbox_request **planned,
                         struct error *error);
