/*
 * The core makes every decision of the broker, and does no I/O. This header has the events that
 * change its state, and query.h has the questions that can be asked of it.
 *
 * An event takes the time as an argument, and leaves effects (model/effects.h) such as "save this
 * record" or "send this job to its node". The caller gets them from core_collect_effects, and must
 * commit all the saves before it sends anything. The same events always give the same effects, so
 * the simulator and the tests run the very code that the broker runs.
 *
 * This folder may use base, base/parse, proto/model and its own subfolders. From the lowest to the
 * highest, those are search, model, queue, fit, jobs, schedule and explain.
 */
#pragma once

#include "base/error.h"
#include "broker/core/model/effects.h"
#include "broker/core/model/job.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"

struct core;
struct search_task;

/* Creating the core, and its rules (core.c) */

/* Returns the rules of a grid whose operator has set none. */
struct rules rules_default(void);
/* The core borrows the rules, until it is destroyed or is given others. */
struct core *core_create(const struct rules *rules, struct catalog catalog);
void core_destroy(struct core *core);
/* Sets the grid's part of the rules; see struct rules. */
void core_set_rules(struct core *core, const struct rules *rules);
/*
 * Sets the rules that hold on one site's nodes, or with NULL leaves the site without any. The core
 * borrows them as it does the grid's, and reads only a site's own part. Running jobs keep the terms
 * that they started with, and all other jobs come under the new rules.
 */
void core_set_site_rules(struct core *core, const char *name, const struct rules *rules);

/* Until this is called, the texts that the core writes for people have full names. */
void core_set_first_site(struct core *core, const char *name);

/* Scheduling and effects (core.c) */

/* Starts whatever can start. It does nothing before the time that core_next_pass_us returns. */
void core_schedule(struct core *core, int64_t now_us);
int64_t core_next_pass_us(const struct core *core);
/*
 * Returns the effects of all events since core_clear_effects, in order. They are valid until the
 * next event. Jobs whose dependencies have been decided are released or cancelled first.
 */
const struct effect *core_collect_effects(struct core *core, int64_t now_us, size_t *count);
/* Frees the effects that were collected, and the submissions whose jobs have all ended. */
void core_clear_effects(struct core *core);
/* Returns the time, moved on if need be so that no two events share one and none goes back. */
int64_t core_stamp(struct core *core, int64_t now_us);

/*
 * A search for a better plan for a batch takes up to a second, so the core hands it out. Ask for
 * one after a pass; the result is NULL if no plan needs one.
 */
struct search_task *core_take_search_task(struct core *core, int64_t now_us);
/*
 * Runs the search, which touches nothing but the task and so can run on any thread. Unless it is
 * NULL, `time_used` returns the part of the search's time that has passed, and 1 ends it.
 */
void core_run_search_task(struct search_task *task, double (*time_used)(void *context),
                          void *context);
/* Adopts the task's plan if it has run and found a better one, and frees the task. */
void core_return_search_task(struct core *core, struct search_task *task, int64_t now_us);

/* Submitting jobs (submit.c) */

/* What the core needs to know of one JobSpec. */
struct job_template {
    struct resource_request *request;
    bool hold;
    uint8_t max_attempts;
    int32_t nice;
    uint32_t throttle; /* how many tasks of the array may run at once, or 0 for any number */
    uint32_t name_hash;
    int64_t deadline_us;
    uint64_t directory; /* a hash */
    bool is_replica;
};

/* What the jobs of a submission have in common. */
struct job_origin {
    const char *site;
    uint32_t user_id;
    uint64_t directory;                /* a hash */
    const FileManifest *manifest;      /* NULL if no files were sent */
    bool ignores_qos, ignores_account; /* see SubmissionRecord */
    bool keeps_names; /* if not, --qos and --account are dropped as request_get_for_new_job says */
};

/* Returns 0 only for the empty name. */
uint32_t core_name_hash(const char *name);
/* A template is made for one call of core_submit, and must be dropped after it. */
struct job_template core_make_template(struct core *core, const JobSpec *spec,
                                       const struct job_origin *origin);
void core_drop_template(struct core *core, struct job_template *template);
/*
 * Returns the request for a key that request_key gave, or NULL if the key is damaged. Put it into a
 * template, and drop that as usual.
 */
struct resource_request *core_request_of_key(struct core *core, blob key);
/*
 * Refuses `count` jobs if, at each of their sites, no known node could ever hold them or the rules
 * do not allow them. `so_far` counts the jobs of the submission across calls. It starts at zero,
 * refers to the templates that were allowed, and is freed with VEC_FREE.
 */
bool core_may_submit(struct core *core, uint32_t user_id, const struct job_template *template,
                     uint32_t count, outline_counts *so_far, struct error *error);
/* Adds the jobs from `id` on. It takes one template for each job, or one for a whole array. */
void core_submit(struct core *core, uint64_t id, uint32_t user_id, int64_t stamp_us,
                 uint32_t job_count, const struct job_template *templates, size_t template_count);
/*
 * Makes the jobs from `first_id` on wait for others. Call it right after core_submit, or at start
 * after the jobs' records have been restored.
 */
void core_add_dependency_set(struct core *core, uint64_t first_id,
                             const Prerequisites *prerequisites, int64_t now_us);

/* Controlling jobs (control.c). An `actor` is the name that goes into the job's record. */

/* Cancels, holds or releases a job. Returns whether the action applied to it. */
bool core_control(struct core *core, struct job *job, Action action, const char *actor,
                  int64_t now_us);
/* Acts on all jobs of a site's users, or on those of one user if `site` is NULL. */
void core_control_all(struct core *core, const char *site, uint32_t user_id, Action action,
                      const char *actor, int64_t now_us);
/* Lets a job from a backup start, but leaves a hold in place. Returns whether the job changed. */
bool core_release_restored(struct core *core, struct job *job);
/* Stops a running job so that it runs again. */
bool core_requeue(struct core *core, struct job *job, const char *actor, struct error *error);
/* Limits a job to the site that signed its requeue, since only that site's nodes accept it. */
void core_restrict_to_site(struct core *core, struct job *job, const char *site);
/* Sets an operator's priority. Returns whether the job changed, which a running one does not. */
bool core_prioritize(struct core *core, struct job *job, int32_t priority);

/* Users, accounts, loans and reservations (admin.c) */

/* Notes whether the broker admitted the user by their Unix account. */
void core_set_user_local(struct core *core, uint32_t user_id, bool is_local);
/* Remembers the user's site as `site` in their struct user. */
void core_set_user_site(struct core *core, uint32_t user_id, const char *site);
/* Sets the balance of an account at a site. The account is created if need be. */
void core_set_balance(struct core *core, const char *site, const char *name, int64_t balance);
/* Creates an account if the site has none of that name, so that it is listed. */
void core_open_account(struct core *core, const char *site, const char *name);
/* Replaces all that a site lends. The caller must have checked the key of each borrower. */
void core_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count);
/* Chooses the nodes for a reservation, among those of a site. It does not add the reservation. */
bool core_plan_reservation(const struct core *core, struct arena *arena, const char *site,
                           const ReservationRequest *request, Reservation *reservation,
                           struct error *error);
void core_add_reservation(struct core *core, const Reservation *terms);
/* Returns whether there was a reservation of that name. */
bool core_drop_reservation(struct core *core, const char *name);

/* Nodes (node_events.c). Leases run by `steady_us`, so that setting the clock cannot end one. */

/* Adds a node, or replaces its inventory. */
void core_put_node(struct core *core, uint32_t id, const char *name, const char *site,
                   const Inventory *inventory);
/*
 * A worker has connected, and lists the attempts that it holds. Any that it lacks are sent again.
 * If it holds any that it should not, it gets no job until it has reported their outcomes.
 */
void core_node_arrived(struct core *core, uint32_t id, AttemptId *const *held, size_t held_count,
                       int64_t now_us);
/* A worker has sent a heartbeat, with the state of its GPUs and its attempts. */
void core_node_condition(struct core *core, uint32_t id, const Condition *condition,
                         int64_t now_us);
/* A worker has answered whether its node has a Unix account for a user. */
void core_node_has_account(struct core *core, uint32_t id, uint32_t user_id, bool has_account,
                           int64_t now_us);
/* A worker has become unreachable. Its jobs may still be running, so they keep their GPUs. */
void core_node_left(struct core *core, uint32_t id, int64_t steady_us);
/* Requeues the jobs whose leases have run out, since their nodes must have frozen them by now. */
void core_expire_leases(struct core *core, int64_t now_us, int64_t steady_us);
int64_t core_next_lease_us(const struct core *core);
/* Drains a node, or resumes it if `actor` is NULL. `changed_us` is when the command was given. */
void core_set_drain(struct core *core, uint32_t id, const char *actor, const char *reason,
                    int64_t changed_us);
/* An operator has declared that an unreachable node runs nothing, so its attempts have failed. */
void core_lose_node(struct core *core, uint32_t id, const char *actor, int64_t now_us);
/*
 * An unreachable node has been revoked, but may still be running its jobs. Those that have a lease
 * are requeued when it runs out, and the others fail at once.
 */
void core_revoke_node(struct core *core, uint32_t id, const char *actor, int64_t now_us);

/* The ends of attempts (node_outcomes.c) */

/* A node reports how an attempt ended. An outcome that is stale or repeated changes no job. */
void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us);
/*
 * An attempt that was requeued turns out to have ended by itself. Returns whether the job takes
 * that outcome, which it does unless it has been started again.
 */
bool core_late_outcome(struct core *core, const JobRecord *attempt, const Outcome *outcome,
                       int64_t now_us);
/*
 * A node still holds, frozen, an attempt that was requeued when its lease ran out. This makes it
 * the job's running attempt again unless something has taken its place, and returns whether it did.
 * Call it before core_node_arrived.
 */
bool core_resume_frozen(struct core *core, uint64_t job_id, const JobRecord *attempt,
                        int64_t now_us);

/* Loading the saved state at start (restore.c). Call these in the order that they have here. */

/*
 * Each restore from a backup begins a new epoch, and the jobs before `first_job_id` are from
 * earlier ones. They start only when every node has been reconciled or declared lost.
 */
void core_restore_epoch(struct core *core, uint64_t epoch, uint64_t first_job_id);
/* Makes the jobs of earlier epochs also wait until they are released. */
void core_hold_restored_jobs(struct core *core);
/* The node must have been added with core_put_node. */
void core_restore_node(struct core *core, uint32_t id, const NodeRecord *record);
void core_restore_user(struct core *core, uint32_t user_id, const UserRecord *record);
void core_restore_run_times(struct core *core, uint32_t user_id, uint32_t name_hash,
                            const RunTimes *record);
/* The job must have been added with core_submit. */
void core_restore_job(struct core *core, uint64_t id, const JobRecord *record);
/*
 * Works out the queue's keys again, if the policy has any. Jobs that had left the queue passed
 * through it while they were loaded, and may have moved the keys of others.
 */
void core_restore_queue_order(struct core *core);
/*
 * Starts no job until every node is back or has had a moment to be, so that placement has a choice.
 */
void core_await_nodes(struct core *core, int64_t now_us, int64_t steady_us);

/* Reconciling with the nodes after a restore from a backup (reconcile.c) */

/* A node reports an attempt of an earlier epoch, which has ended or still runs there. */
void core_reconcile(struct core *core, uint32_t node_id, const AttemptReport *report,
                    int64_t now_us);
/*
 * Requeues the jobs that the backup shows running on this node but that the node does not hold.
 * Call it after the reports of ended attempts, and before those of live ones.
 */
void core_reconcile_held(struct core *core, uint32_t node_id, AttemptId *const *held,
                         size_t held_count, int64_t now_us);
