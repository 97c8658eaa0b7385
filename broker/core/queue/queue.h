/*
 * The queue puts waiting jobs in order, under the policy in force (policy.h). It knows nothing of
 * where they fit.
 *
 * A subqueue is one user's waiting jobs with one request, and a class is all users' subqueues for
 * that request. Only the first job of each subqueue has a sort key, so a pass can skip any number
 * of jobs that cannot start in one step.
 *
 * This folder may use base, base/parse, proto/model, core/search and core/model.
 */
#pragma once

#include "broker/core/model/sort_key.h"
#include "broker/core/model/state.h"

/* A job's place in the queue, from which its turn at each QoS level follows. */
struct turn {
    struct sort_key sort_key; /* of its first turn */
    int64_t submitted_us;
};

/* Changing the queue (queue.c) */

/* All jobs must have left the queue. */
void queue_free(struct queue *queue);
/* Creates the user if need be. */
struct user *queue_user(struct queue *queue, uint32_t id);
/*
 * These put a job into the trees that its phase calls for, and take it out. Take a job out before
 * changing its phase, its request or its priority.
 */
void queue_enter(struct queue *queue, struct job *job);
void queue_leave(struct queue *queue, struct job *job);
/* Call this before queue_note_start if `job` starts in place of `other`, a task of its batch. */
void queue_note_substitute(struct queue *queue, struct job *job, const struct job *other,
                           int64_t now_us);
/* Call this just before a job leaves the queue to start. */
void queue_note_start(struct queue *queue, const struct job *job, int64_t now_us);
/* Call this when a job that ran has ended. It sends the user to the back among equal ordinals. */
void queue_note_end(struct queue *queue, const struct job *job, int64_t ran_us, int64_t stamp_us);
/* Reads the shares and the patience from the rules again. Returns whether a share has changed. */
bool queue_review_users(struct queue *queue);
/* Brings the order up to date with the changes so far, and with the time. */
void queue_refresh(struct queue *queue, int64_t now_us);
/* Returns when the passing of time next changes the order, or NEVER_US. */
int64_t queue_next_change_us(const struct queue *queue);

/* Following the rules (rekey.c) */

/* It takes time for each waiting job only if the policy or a share has changed. */
void queue_set_rules(struct queue *queue, const struct rules *rules);
/* Gives all jobs their keys afresh, in the order of their ids. */
void queue_rekey_all(struct queue *queue);
/* Call this when QoS levels may have changed, and queue_rekey_some until `rekey_from` is 0. */
void queue_note_new_levels(struct queue *queue);
void queue_rekey_some(struct queue *queue);

/* Going through the queue in a pass (queue.c and subqueues.c) */

/* Returns the first waiting job that has not been skipped, or NULL. */
struct job *queue_first(struct queue *queue, int64_t now_us);
/* These skip all jobs with this one's request, or only its user's, until queue_rewind. */
void queue_skip_class(struct queue *queue, const struct job *job);
void queue_skip_subqueue(struct queue *queue, const struct job *job);
/*
 * Ends the job's turn for the QoS levels from `level` up. Its subqueue moves back to its turn for
 * the level below that, until queue_rewind.
 */
void queue_defer(struct queue *queue, const struct job *job, uint32_t level);
bool queue_is_skipped(const struct job *job);
void queue_rewind(struct queue *queue);
/* Returns the turn that a job would have if the user submitted it now, without adding it. */
struct turn queue_turn_if_submitted(struct queue *queue, uint32_t user_id,
                                    struct resource_request *request, int64_t now_us);

/* Where a job stands (position.c). Call queue_refresh before comparing different users' jobs. */

/*
 * Counts the user's waiting jobs that come before this waiting one and have a site in common with
 * it. The others are left out, or a site whose rules stop them would set this job back elsewhere.
 */
uint32_t queue_own_jobs_before(const struct job *job);
/*
 * Returns the job's place among its user's jobs, from 1: the running ones come first, and then
 * those waiting ones. It is 0 for a job in any other phase.
 */
uint32_t queue_ordinal(const struct job *job);
struct sort_key queue_sort_key(const struct queue *queue, const struct job *job);
struct turn queue_turn(const struct queue *queue, const struct job *job);
/* Returns the sort key of the job's turn on the nodes of a site where it has this QoS level. */
struct sort_key queue_sort_key_at(const struct queue *queue, struct turn turn, uint32_t level);
/*
 * Returns the levels whose turns come before any other job's, for the job that queue_first gave.
 * Its request must be resolved. If `least` is not 0, the job has a later turn.
 */
struct levels queue_levels_due(const struct queue *queue, const struct job *job);
/* Whether the job has been its user's first for longer than the patience, and so goes ahead. */
bool queue_is_overdue(const struct job *job);
/* Returns the sum of request_weight over the job and those that queue_own_jobs_before counts. */
int64_t queue_weight_through(const struct job *job);
/* Returns the user's next waiting job if it has the same request, or else NULL. */
struct job *queue_next_with_same_request(const struct job *job);
/*
 * A waiting job's peers are the jobs of its submission that have its priority, nice value and key,
 * including itself. Only their ids decide their order, so any of them may start in its place.
 */
struct job *queue_first_peer(const struct job *job);
struct job *queue_next_peer(const struct job *job);
/* Returns how many jobs queue_skip_subqueue would skip. */
size_t queue_subqueue_size(const struct job *job);
/*
 * Calls `visit` for each subqueue that has jobs ahead of this one, with its first job and the
 * number that are ahead. Returns false if the queue is so long that it sampled the users.
 */
bool queue_each_ahead(const struct queue *queue, const struct job *job,
                      void (*visit)(void *context, const struct job *first, uint32_t count),
                      void *context);
/* Whether no waiting job of the same class is ahead of this one. */
bool queue_leads_its_class(const struct job *job);
