/*
 * Every decision of the broker, and no I/O. Each function takes an event and the time, and leaves
 * effects for the caller: read `effects` after core_collect, and then call core_settle.
 * Nothing that an effect sends may leave before all of them are saved.
 */
#pragma once

#include "base/error.h"
#include "broker/core/model/effects.h"
#include "broker/core/model/job.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"

struct core;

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

/* 0 only for the empty name. */
uint32_t core_name_hash(const char *name);
struct rules rules_default(void);
struct core *core_create(const struct rules *rules, struct catalog catalog);
void core_destroy(struct core *core);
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
