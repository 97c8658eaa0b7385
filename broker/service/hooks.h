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
    VEC(struct task_end)
    task_ends; /* of this step, since one may turn out to be its array's last */
};

struct broker;

void hooks_note_start(struct broker *broker, uint64_t job_id);
void hooks_note_end(struct broker *broker, uint64_t job_id);
/* After the ends of all of a submission's jobs, in the same step as the last. */
void hooks_note_last_end(struct broker *broker, uint64_t submission_id);
/* Only a job that asks for mail then has this event. */
void hooks_note_requeue(struct broker *broker, uint64_t job_id);
/* Only after a commit. It never waits, and returns the steady time at which to call it again. */
int64_t hooks_deliver(struct broker *broker);
void hooks_free(struct hooks *hooks);
