/*
 * Every decision of the broker, and no I/O. Each function takes an event and the time, and leaves
 * effects for the caller: read `effects` after core_collect, and then call core_settle.
 * Nothing that an effect sends may leave before all of them are saved.
 */
#pragma once

#include "base/error.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/queue/queue.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"

enum effect_kind {
    EFFECT_SAVE,      /* save the record */
    EFFECT_START,     /* save it, and send the job to its node */
    EFFECT_RESEND,    /* send the job to its node again */
    EFFECT_STOP,      /* save it, and tell its node to stop the job */
    EFFECT_WARN,      /* have its node tell the job the record's reason */
    EFFECT_CONFIRM,   /* a job that was_handed_back before has really started this time */
    EFFECT_THAW,      /* tell its node that the frozen attempt may go on */
    EFFECT_GIVE_UP,   /* tell its node to end the attempt, which another has replaced */
    EFFECT_END,       /* save it; it is final */
    EFFECT_REQUEUE,   /* file it among the job's earlier attempts */
    EFFECT_SAVE_NODE, /* save the record of node `id` */
    EFFECT_RETIRE, /* all jobs of `submission_id` have ended; `id` says whether it has a parcel */
    EFFECT_SAVE_TURN,      /* save the turn of `user_id` */
    EFFECT_SAVE_RUN_TIMES, /* save those of `user_id` for the name of hash `id`; NULL removes them
                            */
};

/* Whether a node has given the job back unstarted, before the dispatch that this record is of. */
static inline bool was_handed_back(const JobRecord *record)
{
    return record->serial > record->attempts;
}

struct effect {
    enum effect_kind kind;
    uint32_t user_id;
    uint64_t id, submission_id;
    JobRecord *record;
    const UserTurn *turn;
    const RunTimes *run_times;
};

/* The money of an account. */
struct billing_account {
    char name[FULL_NAME_MAX_BYTES + 1];
    int64_t balance;
    struct run *runs; /* the running jobs that it pays for */
    int64_t accrued,
        accrued_at_us; /* what they had cost at that time, to save adding it up again */
    struct tree_node in_core;
};

/* A waiting job for which others are being stopped. */
struct preemptor {
    uint64_t job_id;
    uint32_t node_id;
    struct amount need;
};

/* A waiting job that fits, and waits for a faster GPU. */
struct wait {
    uint64_t job_id;
    int64_t until_us;
    uint32_t node_id;
    uint64_t pass; /* in which it last did */
};

struct core {
    const struct rules *rules;
    struct catalog catalog;
    struct tree accounts; /* by name */
    VEC(struct reservation) reservations;
    VEC(struct preemptor) preemptors;
    VEC(struct wait) waits;
    VEC(struct plan *) plans;
    uint64_t plans_made, passes;
    int64_t plans_paid_us;       /* until when the work of planning so far counts */
    struct run_times *run_times; /* by user and name */
    uint64_t preemptible_runs;
    struct tree trackers, trackers_by_job; /* see trackers.h */
    struct tracker *unused_trackers;
    size_t unused_tracker_count;
    struct tree timed_watches; /* see gates.h */
    struct dependency_set *dependency_sets_to_judge;
    uint64_t trackers_made, watches_made;
    struct tree name_index;      /* see namesakes.h */
    VEC(uint64_t) noted_jobs;    /* that their trackers must look at */
    VEC(uint64_t) throttles_due; /* submissions */
    struct cluster cluster;
    struct request_table requests;
    struct queue queue;
    struct tree submissions;      /* by id */
    struct tree deadlines;        /* submissions, by expiry_us */
    struct tree leases;           /* silent nodes, by lease_due_us */
    uint64_t epoch, first_job_id; /* see core_restore_epoch */
    bool holds_restored;          /* the jobs before first_job_id start only once released */
    uint64_t restored_waiting;    /* such jobs that are not running, and have not been released */
    uint32_t unreconciled_nodes;
    uint64_t unfinished;
    VEC(struct effect) effects;
    struct arena effects_arena;
    VEC(struct submission *) finished;
    int64_t last_stamp_us, next_pass_us;
    int64_t loans_due_us;           /* when one next opens or closes */
    int64_t startup_grace_until_us; /* see core_await_nodes */
    bool changed;                   /* since the last pass */
};

/* One spec of a submission. */
struct job_template {
    struct resource_request *request;
    bool hold;
    uint8_t max_attempts;
    int32_t nice;
    uint32_t throttle, name_hash;
    int64_t deadline_us;
    uint64_t directory;
    bool is_replica;
};

/* What the jobs of a submission have in common. */
struct job_origin {
    const char *site;
    uint32_t user_id;
    uint64_t directory;                /* a hash */
    const FileManifest *manifest;      /* or NULL */
    bool ignores_qos, ignores_account; /* see SubmissionRecord */
};

/* The jobs of one submission so far, by QoS. */
struct submit_tally {
    uint32_t jobs[MOST_QOS + 1];
};

/* 0 only for the empty name. */
uint32_t core_name_hash(const char *name);
/* Borrows the rules. */
void core_init(struct core *core, const struct rules *rules, struct catalog catalog);
/* Running jobs keep their terms; all others come under the new rules, which it borrows. */
void core_set_rules(struct core *core, const struct rules *rules);
void core_free(struct core *core);
void core_collect(struct core *core);
void core_settle(struct core *core);

/* The time, moved on if need be so that no two events share one and none goes back. */
int64_t core_stamp(struct core *core, int64_t now_us);
/* Starts whatever can start. Does nothing before core_next_pass_us. */
void core_schedule(struct core *core, int64_t now_us);
int64_t core_next_pass_us(const struct core *core);

/* Orders are made for one core_submit, and dropped after it. */
struct job_template core_make_template(struct core *core, const JobSpec *spec,
                                       const struct job_origin *origin);
void core_drop_template(struct core *core, struct job_template *order);
/* Refuses what no known node could ever hold. With no node known, all is accepted. */
bool core_could_run(struct core *core, const struct job_template *order, struct error *error);
/* The same, and what the rules do not allow this user. */
bool core_may_submit(struct core *core, uint32_t user_id, const struct job_template *order,
                     uint32_t count, struct submit_tally *so_far, struct error *error);
bool core_quote(struct core *core, struct resource_request *request, Quote *quote,
                struct error *error);
/* Takes one order for each job, or one for all of an array. */
void core_submit(struct core *core, uint64_t id, uint32_t user_id, int64_t stamp_us,
                 uint32_t job_count, const struct job_template *orders, size_t order_count);
/* Right after a submission, or at start after its records: some of its jobs are to wait for others.
 */
void core_add_dependency_set(struct core *core, uint64_t first_id,
                             const Prerequisites *prerequisites, int64_t now_us);
/*
 * At start: bring in what was saved, in this order. Until each node has told what it ran in earlier
 * epochs, or is declared lost, no job before `first_job_id` starts.
 */
void core_restore_epoch(struct core *core, uint64_t epoch, uint64_t first_job_id);
void core_restore_node(struct core *core, uint32_t id, const NodeRecord *record);
void core_restore_job(struct core *core, uint64_t id, const JobRecord *record);
void core_restore_turn(struct core *core, uint32_t user_id, const UserTurn *turn);
void core_restore_run_times(struct core *core, uint32_t user_id, uint32_t name_hash,
                            const RunTimes *record);

/*
 * Last at start. Starts nothing until every node is back or has had a moment to be, so that
 * placement has a choice. Leases run by `steady_us`, so that setting the clock cannot end one.
 */
void core_await_nodes(struct core *core, int64_t now_us, int64_t steady_us);

/* Returns whether the job changed. `actor` is named in a cancelled job's record. */
bool core_control(struct core *core, struct job *job, Action action, const char *actor,
                  int64_t now_us);

/* Lets a job from a backup start, but leaves a hold in place. Returns whether the job changed. */
bool core_release_restored(struct core *core, struct job *job);

/* Stops a running job, to run it again. */
bool core_requeue(struct core *core, struct job *job, const char *actor, struct error *error);
/* From now on it runs only at this site, whose nodes alone believe the requeue that it signed. */
void core_confine(struct core *core, struct job *job, const char *site);

/* Returns whether the job changed; one that runs does not. */
bool core_prioritize(struct core *core, struct job *job, int32_t priority);

/* Creates it if need be. */
struct billing_account *core_account(struct core *core, const char *name);
/* Returns the new balance. */
int64_t core_post(struct core *core, const char *name, int64_t amount);
/* What its running jobs have cost so far. */
int64_t billing_account_accruing(const struct billing_account *account, int64_t now_us);

/* All that a site lends. Each loan's borrower must have the key that it names. */
void core_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count);

/* Chooses the booking's nodes, among a site's. */
bool core_plan_reservation(const struct core *core, struct arena *arena, const char *site,
                           const ReservationRequest *order, Reservation *reservation,
                           struct error *error);
void core_add_reservation(struct core *core, const Reservation *terms);
bool core_drop_reservation(struct core *core, const char *name);

void core_put_node(struct core *core, uint32_t id, const char *name, const char *site,
                   const Inventory *inventory);
void core_node_condition(struct core *core, uint32_t id, const Condition *condition,
                         int64_t now_us);
/*
 * A worker has connected and lists what it holds. What it should hold besides is sent again; what
 * it should not are its strays, and it gets no job until each of those has an outcome.
 */
void core_node_arrived(struct core *core, uint32_t id, AttemptId *const *held, size_t held_count,
                       int64_t now_us);
/* Silence is not death: its jobs keep running, and keep their GPUs. */
void core_node_left(struct core *core, uint32_t id, int64_t steady_us);
/* Requeues the jobs that their silent nodes must have frozen by now. */
void core_expire_leases(struct core *core, int64_t now_us, int64_t steady_us);
int64_t core_next_lease_us(const struct core *core);
/* A NULL actor ends the drain. */
void core_drain_node(struct core *core, uint32_t id, const char *actor, const char *reason);
/* Takes an operator's word that an unreachable node runs nothing. */
void core_lose_node(struct core *core, uint32_t id, const char *actor, int64_t now_us);

/* An unreachable node will not be back. Its jobs that have a lease may be requeued once that ends.
 */
void core_revoke_node(struct core *core, uint32_t id, const char *actor, int64_t now_us);
/* The job, if this attempt is the one that runs on this node. */
struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id);
/* Ignores an outcome that is stale or repeated. */
void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us);

/* For a requeued attempt that turns out to have ended by itself. Returns whether that counts. */
bool core_late_outcome(struct core *core, const JobRecord *attempt, const Outcome *outcome,
                       int64_t now_us);

/*
 * For an attempt that was requeued when its lease ran out, and that its node still holds frozen.
 * Makes it the job's running attempt again, unless something has taken its place, and returns
 * whether it did. Call it before core_node_arrived.
 */
bool core_take_up_frozen(struct core *core, uint64_t job_id, const JobRecord *attempt,
                         int64_t now_us);

/* After a restore, from a node in doubt: an attempt that has ended, or still runs there. */
void core_reconcile(struct core *core, uint32_t node_id, const AttemptReport *attempt_report,
                    int64_t now_us);
/* Between those two kinds: takes back what the backup has running there, and is not. */
void core_reconcile_held(struct core *core, uint32_t node_id, AttemptId *const *held,
                         size_t held_count, int64_t now_us);

/* The first unfinished submission that has a job at or after `job_id`, or NULL. */
struct submission *core_submission_from(const struct core *core, uint64_t job_id);
/* NULL unless the job is unfinished. */
struct job *core_job(const struct core *core, uint64_t id);
/* The first unfinished job from this id on, or NULL. */
struct job *core_job_from(const struct core *core, uint64_t id);
struct job *core_job_after(const struct core *core, const struct job *job);
/* Borrows from the job. */
JobRecord job_record(const struct job *job);
/* Why an unstarted job waits, in Slurm's words. The queue must be fresh. */
const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us);
/* That word, if loans or its directory keep it off every open node that could hold it; or NULL. */
const char *core_reach_reason(struct core *core, struct job *job, int64_t now_us);
/* Why it waits, in full. Schedule first, so that the job is not about to start. */
void core_explain(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                  Explanation *out);
