/*
 * Gives the jobs new keys when the rules change. Any site's operator can change its QoS levels, so
 * those reach a long queue in steps, between which the broker goes on serving.
 */
#include "broker/core/model/job_index.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"

enum {
    JOBS_PER_STEP = 2048
};

/* With -1, takes all waiting jobs out of the queue. With 1, puts them back under new keys. */
static void move_waiting_jobs(struct queue *queue, int sign)
{
    for (struct job *job = core_job_from(queue->core, 1); job;
         job = core_job_after(queue->core, job)) {
        job->has_key = false;
        if (job->phase == PHASE_WAITING)
            (sign < 0 ? queue_leave : queue_enter)(queue, job);
    }
}

void queue_rekey_all(struct queue *queue)
{
    move_waiting_jobs(queue, -1);
    queue->virtual_time = 0;
    TREE_EACH (user, &queue->users, struct user, in_queue)
        user->last_tag = user->started_tag = 0;
    move_waiting_jobs(queue, 1);
    queue->keys_policy = queue->rules->policy;
    queue->rekey_from = 0;
    queue->must_rekey_again = false;
}

void queue_set_rules(struct queue *queue, const struct rules *rules)
{
    queue->rules = rules;

    bool has_new_shares = queue_review_users(queue);

    if (rules->policy->key != queue->keys_policy->key || (rules->policy->key && has_new_shares))
        queue_rekey_all(queue);
    else
        queue_note_new_levels(queue);
}

void queue_note_new_levels(struct queue *queue)
{
    if (!queue->rules->policy->uses_levels)
        return;
    /* To start from the first job again would let a stream of reloads keep the last ones stale. */
    if (queue->rekey_from) {
        queue->must_rekey_again = true;
    } else {
        queue->rekey_from = 1;
        queue_rekey_some(queue);
    }
}

static void rekey(struct queue *queue, struct job *job)
{
    if (job->phase != PHASE_WAITING) {
        job->has_key = false;
    } else if (job->key != queue->rules->policy->key(queue, job)) {
        queue_leave(queue, job);
        job->has_key = false;
        queue_enter(queue, job);
    }
}

void queue_rekey_some(struct queue *queue)
{
    if (!queue->rekey_from)
        return;

    struct job *job = core_job_from(queue->core, queue->rekey_from);

    for (int left = JOBS_PER_STEP; job && left; left--, job = core_job_after(queue->core, job))
        rekey(queue, job);
    queue->rekey_from = job ? job->id : queue->must_rekey_again;
    queue->must_rekey_again &= job != NULL;
}
