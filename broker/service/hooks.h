/*
 * Makes the events for the operator's hook: the starts, ends and requeues of jobs. Each is saved in
 * the commit that makes it true. hook_queue.h delivers them.
 */
#pragma once

#include "broker/service/hook_queue.h"

/* The end of an array's task, and the number of its event. */
struct task_end {
    uint64_t job_id, number;
};

struct hooks {
    struct hook_queue queue;
    /* The tasks that ended in this step, since one may turn out to be its array's last. */
    VEC(struct task_end) task_ends;
};

struct broker;
struct submission;

void hooks_note_start(struct broker *broker, uint64_t job_id);
void hooks_note_end(struct broker *broker, uint64_t job_id);
/* Call it after hooks_note_end for a submission's last job, in the same step. */
void hooks_note_last_end(struct broker *broker, const struct submission *submission);
/* This makes an event only if the job asked for mail on a requeue. */
void hooks_note_requeue(struct broker *broker, uint64_t job_id);
/* Calls hook_queue_deliver, under the same conditions, and returns its result. */
int64_t hooks_deliver(struct broker *broker);
void hooks_free(struct hooks *hooks);
