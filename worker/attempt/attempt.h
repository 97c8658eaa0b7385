/* One attempt on this worker, for the files that carry out attempts.h. */
#pragma once

#include "worker/attempt/state.h"
#include "worker/exec/orphans.h"
#include "worker/worker.h"

struct attempt {
    AttemptId id;
    enum attempt_state state;
    struct arena arena;
    AttemptRecord *record;     /* NULL if it was refused before it reached the ledger */
    struct buffer launch_spec; /* until it is launched */
    struct supervisor *supervisor;
    int64_t launched_us; /* steady; 0 if this worker did not launch it */
    bool told_to_stop;
    uint32_t staged_percent;
    Usage usage;
    struct {
        uint64_t version;        /* of the inventory that its order was made from */
        uint64_t round;          /* that it waits for, or 0 */
        int64_t faulty_since_us; /* or 0 */
    } gpus;
    /* Once it is over: */
    EndReason end_reason;
    int32_t exit_code;
    int64_t ended_us; /* steady; negative if that was before a reboot */
    int64_t ran_us, frozen_us;
    char *reason;
    pid_t process_group; /* of its leftovers, or 0 */
    bool has_log, reason_logged, may_have_orphans, report_is_due, broker_has_tails, has_outputs;
    Signed *receipt; /* for a borrower's */
    uint64_t log_bytes[STREAM_COUNT];
    struct attempt *prev, *next;
};

enum news_age {
    JUST_NOW,
    SINCE_LAST_RUN,
    BEFORE_REBOOT
};

struct attempt *attempt_add(struct worker *worker, const AttemptId *id, enum attempt_state state);
/* NULL if the worker does not hold it. */
struct attempt *attempt_find(const struct worker *worker, const AttemptId *id);
/* Has its GPUs looked at, where they can be, before it starts. */
void attempt_check_gpus(struct worker *worker, struct attempt *attempt);

/* Says how it ended, which may be said again until attempt_end. */
PRINTF_LIKE(3)
void attempt_explain(struct attempt *attempt, EndReason end_reason, const char *format, ...);
/* Its outcome is final, and is to be reported. */
void attempt_end(struct worker *worker, struct attempt *attempt);
/* Its supervisor has finished with it, or is gone. */
void attempt_take_report(struct worker *worker, struct attempt *attempt, enum news_age age);
/* Ends it if nothing is left to wait for. Otherwise returns when to try again. */
int64_t attempt_clear(struct worker *worker, struct attempt *attempt);
/* Without a worker it leaves out the ends of the logs. */
Outcome *attempt_outcome(struct worker *worker, struct arena *arena, const struct attempt *attempt);
void attempt_sample(struct attempt *attempt);
/* For a running attempt: whether its lease has run out, and how long it has run so far. */
bool attempt_is_frozen(const struct attempt *attempt);
int64_t attempt_run_time_us(const struct attempt *attempt);
/* What marks its processes. */
struct run_mark attempt_mark(const struct worker *worker, const struct attempt *attempt);
