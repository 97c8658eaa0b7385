#include "worker/attempt/state.h"

/*
 * Nothing starts before the ledger says that it may have, and a supervisor's slot is not used
 * again before the ledger has forgotten the job in it. Any other event changes nothing.
 */
static const struct {
    enum attempt_action action;
    enum attempt_state next;
} steps[ATTEMPT_ACKNOWLEDGED + 1][EVENT_ACKNOWLEDGED + 1] = {
    [ATTEMPT_STAGING][EVENT_STAGED] = {DO_WAIT, ATTEMPT_CHECKING},
    [ATTEMPT_STAGING][EVENT_STOP_ASKED] = {DO_CALL_OFF, ATTEMPT_STAGING},
    [ATTEMPT_STAGING][EVENT_ENDED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_CHECKING][EVENT_GPUS_SOUND] = {DO_WAIT, ATTEMPT_ACCEPTED},
    [ATTEMPT_CHECKING][EVENT_STOP_ASKED] = {DO_CALL_OFF, ATTEMPT_CHECKING},
    [ATTEMPT_CHECKING][EVENT_ENDED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_ACCEPTED][EVENT_COMMITTED] = {DO_LAUNCH, ATTEMPT_RUNNING},
    [ATTEMPT_ACCEPTED][EVENT_STOP_ASKED] = {DO_CALL_OFF, ATTEMPT_ACCEPTED},
    [ATTEMPT_ACCEPTED][EVENT_ENDED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_RUNNING][EVENT_SUPERVISOR_DONE] = {DO_WAIT, ATTEMPT_CLEARING},
    [ATTEMPT_RUNNING][EVENT_STOP_ASKED] = {DO_SIGNAL, ATTEMPT_RUNNING},
    [ATTEMPT_RUNNING][EVENT_ENDED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_CLEARING][EVENT_STOP_ASKED] = {DO_HURRY, ATTEMPT_CLEARING},
    [ATTEMPT_CLEARING][EVENT_ENDED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_ENDED][EVENT_RECONNECTED] = {DO_REPORT, ATTEMPT_ENDED},
    [ATTEMPT_ENDED][EVENT_ACKNOWLEDGED] = {DO_STRIKE, ATTEMPT_ACKNOWLEDGED},
    [ATTEMPT_ACKNOWLEDGED][EVENT_COMMITTED] = {DO_RELEASE, ATTEMPT_ACKNOWLEDGED},
};

enum attempt_action attempt_step(enum attempt_state *state, enum attempt_event event)
{
    enum attempt_action action = steps[*state][event].action;

    if (action != DO_NOTHING)
        *state = steps[*state][event].next;
    return action;
}
