/*
 * This folder takes an attempt, which is one try at running a job, from the broker's assignment to
 * the broker's acknowledgement of its outcome.
 *
 * Start with lifecycle.c, which has the steps in order and makes every change of state (state.h).
 * The modules that it calls do the work of one step each, and return an event instead of calling
 * back: accept, staging, gpu_checks, finish, outcomes and endings. Beside them, control acts on
 * running jobs, sandboxes prepares for guests, and health and node_report cover the node as a
 * whole.
 *
 * This folder may use base, proto, store and worker/{ipc,cgroup,sandbox,node,auth,exec}.
 */
#pragma once

#include "worker/attempt/state.h"
#include "worker/attempt/worker_state.h"
#include "worker/exec/orphans.h"

/* All times are by the steady clock. */
struct attempt {
    AttemptId id;
    enum attempt_state state;
    struct arena arena;
    AttemptRecord *record;         /* as in the attempt store; NULL if the attempt was refused */
    struct buffer launch_spec;     /* for its supervisor; freed at the launch */
    struct supervisor *supervisor; /* NULL if it was never launched */
    int64_t launched_us;           /* 0 unless this worker process launched it */
    bool told_to_stop;             /* A preemption, which has a grace period, does not set this. */
    bool has_old_credential;       /* The site's sealing key has changed since it was made. */
    uint32_t staged_percent;
    Usage usage;
    struct {
        uint64_t version;       /* of the GPU inventory that the launch spec was made from */
        uint64_t awaited_round; /* see gpus_request_round; 0 for none */
        int64_t lost_since_us;  /* 0 unless one of its GPUs is lost */
    } gpus;

    /* The rest is set when the attempt ends. */
    EndReason end_reason;
    char *reason;      /* the end reason in words */
    int32_t exit_code; /* -1 if there is none */
    int64_t ended_us;  /* negative if it ended before the last reboot */
    int64_t ran_us, frozen_us;
    bool may_have_orphans;
    pid_t process_group; /* of its orphans, or 0 */
    bool has_log;
    bool reason_logged;               /* The job's log ends with `reason`. */
    bool has_outputs;                 /* A stager will send files to the broker. */
    Signed *receipt;                  /* NULL unless its user is of another site */
    bool report_is_due;               /* Its outcome has not been sent on this connection. */
    uint64_t log_bytes[STREAM_COUNT]; /* each stream's size when the outcome was sent */
    bool broker_has_tails;            /* The broker has saved the end of each stream. */
    struct attempt *prev, *next;
};

/* Sets why the attempt ended. A later call replaces the reason, up to EVENT_ENDED. */
PRINTF_LIKE(3)
void attempt_set_end_reason(struct attempt *attempt, EndReason end_reason, const char *format, ...);
/* Returns what the attempt was given: GPUs, cores and lease. It is empty for a refused attempt. */
const JobRecord *attempt_allocation(const struct attempt *attempt);
/* Returns the environment variable that marks the attempt's processes. */
struct run_mark attempt_mark(const struct worker *worker, const struct attempt *attempt);
/* Updates `usage` from the supervisor's status file, if the attempt has a supervisor. */
void attempt_sample_usage(struct attempt *attempt);

/* These two need a supervisor. The supervisor freezes a job whose lease has run out. */
bool attempt_is_frozen(const struct attempt *attempt);
/* Returns how long the job has run so far, without the time for which it was frozen. */
int64_t attempt_run_time_us(const struct attempt *attempt);
