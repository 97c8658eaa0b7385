/*
 * Whose turn it is: the ordinal-per-user order.
 *
 * Ordinals are never stored; they are ranks in a user's trees. A lane is one user's waiting jobs
 * of one demand, and a kind is all the lanes of a demand. Only each lane's first job is kept in
 * order, so a pass can step over any number of jobs that cannot start at once.
 */
#pragma once

#include "broker/core/job.h"

/* Sorts by its fields in order. */
struct turn {
    uint32_t rank; /* the ordinal, or 0 for a job that is out of patience */
    int64_t since_us;
    uint64_t job_id;
};

struct queue {
    const struct rules *rules;
    struct tree users;    /* by id */
    struct tree kinds;    /* by their first lane's turn */
    struct tree patience; /* users not yet overdue, by how long their first job has been first */
    VEC(struct user *) stale, unsaved;
    VEC(struct kind *) skipped_kinds;
    VEC(struct lane *) skipped_lanes;
    uint64_t waiting, running;
};

/* All jobs must have left. */
void queue_free(struct queue *queue);
/* Creates the user if need be. */
struct user *queue_user(struct queue *queue, uint32_t id);
/* Enter and leave the place that the job's phase gives it. */
void queue_enter(struct queue *queue, struct job *job);
void queue_leave(struct queue *queue, struct job *job);
/* A job that ran has ended, which sends its user to the back among equal ordinals. */
void queue_note_end(struct queue *queue, const struct job *job, int64_t stamp_us);

/* Works out what the changes so far, and the time, mean for the order. */
void queue_refresh(struct queue *queue, int64_t now_us);
/* When the order next changes by itself. */
int64_t queue_next_change_us(const struct queue *queue);
/* 0 for a held job. */
uint32_t queue_ordinal(const struct job *job);
struct turn queue_turn(const struct queue *queue, const struct job *job);
/* Whether no waiting job of the same demand is ahead of this one. */
bool queue_leads_its_kind(const struct job *job);

/* The first waiting job that has not been skipped, or NULL. */
struct job *queue_first(struct queue *queue, int64_t now_us);
/* Skip every job that asks for the same, or only those of the same user, until queue_rewind. */
void queue_skip_kind(struct queue *queue, const struct job *job);
void queue_skip_lane(struct queue *queue, const struct job *job);
void queue_rewind(struct queue *queue);
