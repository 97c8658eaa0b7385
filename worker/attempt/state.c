#include "worker/attempt/state.h"

/*
 * Two steps wait for a commit, so that a worker can crash at any moment. A job is launched only
 * once the attempt store records it, or else it could run twice. A supervisor's status file is
 * reused only once the store records the acknowledgement, or else the outcome could be lost.
 */
static const struct {
    enum attempt_action action;
    enum attempt_state next;
} steps[ATTEMPT_STATE_COUNT][EVENT_COUNT] = {
    [ATTEMPT_STAGING][EVENT_STAGED] = {DO_CHECK_GPUS, ATTEMPT_CHECKING_GPUS},
    [ATTEMPT_STAGING][EVENT_STOP_REQUESTED] = {DO_END_UNSTARTED, ATTEMPT_STAGING},
    [ATTEMPT_STAGING][EVENT_ENDED] = {DO_FINISH, ATTEMPT_ENDED},

    [ATTEMPT_CHECKING_GPUS][EVENT_GPUS_USABLE] = {DO_WAIT, ATTEMPT_READY},
    [ATTEMPT_CHECKING_GPUS][EVENT_STOP_REQUESTED] = {DO_END_UNSTARTED, ATTEMPT_CHECKING_GPUS},
    [ATTEMPT_CHECKING_GPUS][EVENT_ENDED] = {DO_FINISH, ATTEMPT_ENDED},

    [ATTEMPT_READY][EVENT_COMMITTED] = {DO_LAUNCH, ATTEMPT_RUNNING},
    [ATTEMPT_READY][EVENT_STOP_REQUESTED] = {DO_END_UNSTARTED, ATTEMPT_READY},
    [ATTEMPT_READY][EVENT_ENDED] = {DO_FINISH, ATTEMPT_ENDED},

    [ATTEMPT_RUNNING][EVENT_SUPERVISOR_DONE] = {DO_CLEAN_UP, ATTEMPT_CLEANING_UP},
    [ATTEMPT_RUNNING][EVENT_STOP_REQUESTED] = {DO_STOP_JOB, ATTEMPT_RUNNING},
    [ATTEMPT_RUNNING][EVENT_ENDED] = {DO_FINISH, ATTEMPT_ENDED},

    [ATTEMPT_CLEANING_UP][EVENT_STOP_REQUESTED] = {DO_SKIP_GPU_CHECK, ATTEMPT_CLEANING_UP},
    [ATTEMPT_CLEANING_UP][EVENT_ENDED] = {DO_FINISH, ATTEMPT_ENDED},

    [ATTEMPT_ENDED][EVENT_RECONNECTED] = {DO_REPORT_AGAIN, ATTEMPT_ENDED},
    [ATTEMPT_ENDED][EVENT_ACKNOWLEDGED] = {DO_ARCHIVE, ATTEMPT_ACKNOWLEDGED},

    [ATTEMPT_ACKNOWLEDGED][EVENT_COMMITTED] = {DO_RELEASE, ATTEMPT_ACKNOWLEDGED},
};

enum attempt_action attempt_step(enum attempt_state *state, enum attempt_event event)
{
    enum attempt_action action = steps[*state][event].action;

    if (action != DO_NOTHING)
        *state = steps[*state][event].next;
    return action;
}
