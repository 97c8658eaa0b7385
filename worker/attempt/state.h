/*
 * The state machine of one attempt on a worker. It does no I/O: a step returns an action, and
 * lifecycle.c carries it out.
 */
#pragma once

/* An attempt goes through these in order. It may skip from any earlier state to ATTEMPT_ENDED. */
enum attempt_state {
    ATTEMPT_STAGING,       /* A stager is fetching its input files. */
    ATTEMPT_CHECKING_GPUS, /* It waits for the driver to confirm that its GPUs are usable. */
    ATTEMPT_READY,         /* It will be launched after the attempt store's next commit. */
    ATTEMPT_RUNNING,
    ATTEMPT_CLEANING_UP,  /* Its orphans are being killed, or its GPUs checked for a fault. */
    ATTEMPT_ENDED,        /* Its outcome is final, and the broker has not acknowledged it. */
    ATTEMPT_ACKNOWLEDGED, /* It will be freed after the attempt store's next commit. */
    ATTEMPT_STATE_COUNT
};

enum attempt_event {
    EVENT_NONE, /* Nothing has happened that changes the state. */
    EVENT_STAGED,
    EVENT_GPUS_USABLE,
    EVENT_COMMITTED,       /* The attempt store's changes are on disk. */
    EVENT_SUPERVISOR_DONE, /* The supervisor has recorded the job's end, or has died. */
    EVENT_ENDED,           /* The end reason is set, and nothing is left to wait for. */
    EVENT_ACKNOWLEDGED,
    EVENT_STOP_REQUESTED,
    EVENT_RECONNECTED,
    EVENT_COUNT
};

enum attempt_action {
    DO_NOTHING, /* The event does not apply in this state, which stays as it was. */
    DO_WAIT,    /* The state has changed, and there is nothing to do until the next event. */
    DO_CHECK_GPUS,
    DO_LAUNCH,
    DO_CLEAN_UP,       /* Read its status file, and begin to kill its orphans. */
    DO_FINISH,         /* Free its cores, and have its outcome sent to the broker. */
    DO_ARCHIVE,        /* Mark it as acknowledged in the attempt store. */
    DO_RELEASE,        /* Free its supervisor and its memory. */
    DO_END_UNSTARTED,  /* End it at once, since it has no process to stop. */
    DO_STOP_JOB,       /* Tell its supervisor to stop the job. */
    DO_SKIP_GPU_CHECK, /* Stop waiting for the driver to say whether a GPU caused the failure. */
    DO_REPORT_AGAIN,
    ACTION_COUNT
};

/* Applies an event to `*state`, and returns what the caller must do. */
enum attempt_action attempt_step(enum attempt_state *state, enum attempt_event event);
