/*
 * Whose turn it is, under the policy in force.
 *
 * Ordinals are never stored; they are ranks in a user's trees. A lane is one user's waiting jobs
 * of one demand, and a kind is all the lanes of a demand. Only each lane's first job is kept in
 * order, so a pass can step over any number of jobs that cannot start at once.
 */
#pragma once

#include "broker/core/model/sort_key.h"
#include "broker/core/model/state.h"

/* All jobs must have left. */
void queue_free(struct queue *queue);
/* Creates the user if need be. */
struct user *queue_user(struct queue *queue, uint32_t id);
/* Enter and leave the place that the job's phase gives it. */
void queue_enter(struct queue *queue, struct job *job);
void queue_leave(struct queue *queue, struct job *job);
/* A job that ran has ended, which sends its user to the back among equal ordinals. */
void queue_note_end(struct queue *queue, const struct job *job, int64_t ran_us, int64_t stamp_us);
/* A job is about to leave the queue to start. */
void queue_note_start(struct queue *queue, const struct job *job, int64_t now_us);
/* Before that, if it takes the turn of another task of its batch. */
void queue_note_substitute(struct queue *queue, struct job *job, const struct job *other,
                           int64_t now_us);
/* With no job waiting: forgets what an earlier policy or other shares had set. */
void queue_reset(struct queue *queue);

/* Works out what the changes so far, and the time, mean for the order. */
void queue_refresh(struct queue *queue, int64_t now_us);
/* When the order next changes by itself. */
int64_t queue_next_change_us(const struct queue *queue);
/* 0 for a held job. */
uint32_t queue_ordinal(const struct job *job);
struct sort_key queue_sort_key(const struct queue *queue, const struct job *job);
/* The turn that a job would have if the user submitted it now. The queue stays as it is. */
struct sort_key queue_sort_key_if_submitted(struct queue *queue, uint32_t user_id,
                                            struct resource_request *request, int64_t now_us);
bool queue_is_overdue(const struct job *job);
/* Of its user's waiting jobs, up to and with this one. */
int64_t queue_weight_through(const struct job *job);
/* The next of its user's waiting jobs that asks for the same, or NULL. */
struct job *queue_next_with_same_request(const struct job *job);
/* A waiting job's peers are of its submission, and differ in its user's order by id alone. */
struct job *queue_first_peer(const struct job *job);
struct job *queue_next_peer(const struct job *job);
/* How many jobs are skipped with this one's lane. */
size_t queue_subqueue_size(const struct job *job);
/*
 * For each lane that has jobs ahead of this one: its first job, and how many are. The queue must be
 * fresh. Returns false if it was so long that a sample of its users stood for all.
 */
bool queue_each_ahead(const struct queue *queue, const struct job *job,
                      void (*visit)(void *context, const struct job *first, uint32_t count),
                      void *context);
/* Whether no waiting job of the same demand is ahead of this one. */
bool queue_leads_its_class(const struct job *job);

/* The first waiting job that has not been skipped, or NULL. */
struct job *queue_first(struct queue *queue, int64_t now_us);
/* Skip every job that asks for the same, or only those of the same user, until queue_rewind. */
void queue_skip_class(struct queue *queue, const struct job *job);
void queue_skip_subqueue(struct queue *queue, const struct job *job);
bool queue_is_skipped(const struct job *job);
void queue_rewind(struct queue *queue);
