/* The life of one attempt on a worker. No I/O: a step returns what the caller must do. */
#pragma once

enum attempt_state {
    ATTEMPT_STAGING,  /* noted in the ledger; its files are being brought */
    ATTEMPT_CHECKING, /* noted in the ledger; its GPUs are being looked at */
    ATTEMPT_ACCEPTED, /* noted in the ledger, and not yet started */
    ATTEMPT_RUNNING,
    ATTEMPT_CLEARING,     /* over, but it may have left processes, or been hit by a faulty GPU */
    ATTEMPT_ENDED,        /* its outcome is kept until the broker acknowledges it */
    ATTEMPT_ACKNOWLEDGED, /* struck from the ledger, which is not yet committed */
};

enum attempt_event {
    EVENT_COMMITTED,
    EVENT_STAGED,
    EVENT_GPUS_SOUND,
    EVENT_SUPERVISOR_DONE,
    EVENT_STOP_ASKED,
    EVENT_ENDED,
    EVENT_RECONNECTED,
    EVENT_ACKNOWLEDGED,
};

enum attempt_action {
    DO_NOTHING,
    DO_LAUNCH,
    DO_WAIT,
    DO_SIGNAL,   /* tell its supervisor to stop it */
    DO_CALL_OFF, /* end it before it starts */
    DO_HURRY,    /* wait no longer for the driver */
    DO_REPORT,
    DO_STRIKE,  /* from the ledger */
    DO_RELEASE, /* its supervisor and its memory */
};

enum attempt_action attempt_step(enum attempt_state *state, enum attempt_event event);
