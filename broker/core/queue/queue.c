#include "broker/core/queue/queue.h"

#include <stdio.h>

#include "base/clock.h"
#include "broker/core/model/membership.h"
#include "broker/core/queue/fair_share.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/subqueues.h"

/* How often the order is worked out again under a policy that follows usage. */
#define REVALUE_US (60 * SECOND_US)

static int users_by_id(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct user, in_queue)->id,
                   CONTAINER_OF(b, struct user, in_queue)->id);
}

static int users_by_patience(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct user, in_patience)->record.head_since_us,
                   CONTAINER_OF(b, struct user, in_patience)->record.head_since_us);
}

static int user_jobs_by_id(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct job, in_user)->id,
                   CONTAINER_OF(b, struct job, in_user)->id);
}

static struct job *user_head(const struct user *user)
{
    return TREE_ITEM(tree_first(&user->waiting), struct job, in_user);
}

struct user *queue_user(struct queue *queue, uint32_t id)
{
    if (queue->last_user && queue->last_user->id == id)
        return queue->last_user;

    struct user probe = {.id = id};
    struct user *user =
        TREE_ITEM(tree_seek(&queue->users, &probe.in_queue, users_by_id), struct user, in_queue);

    if (!user || user->id != id) {
        struct arena arena = {0};

        user = xcalloc(1, sizeof(*user));
        user->id = id;
        snprintf(user->name, sizeof(user->name), "%s",
                 queue->catalog.user_name(queue->catalog.index, &arena, id));
        arena_free(&arena);
        user->is_local =
            queue->catalog.user_is_local && queue->catalog.user_is_local(queue->catalog.index, id);
        user->share = rules_share(queue->rules, user->name);
        user_record__init(&user->record);
        tree_insert(&queue->users, &user->in_queue, users_by_id);
    }
    return queue->last_user = user;
}

static void mark_stale(struct queue *queue, struct user *user)
{
    if (!user->stale)
        VEC_PUSH(queue->stale, user);
    user->stale = true;
}

static void mark_unsaved(struct queue *queue, struct user *user)
{
    if (!user->unsaved)
        VEC_PUSH(queue->unsaved, user);
    user->unsaved = true;
}

static void count_waiting(struct queue *queue, const struct resource_request *request, int sign)
{
    queue->waiting += (uint64_t)sign;
    if (request_allows_origin(request))
        request->origin->waiting += (uint64_t)sign;
}

void queue_enter(struct queue *queue, struct job *job)
{
    struct user *user = job->submission->user;

    if (job->phase == PHASE_RUNNING) {
        tree_insert(&user->running, &job->in_user, user_jobs_by_id);
        queue->running++;
        user->running_weight += request_weight(job->request);
        if (job->id == user->record.head_job_id)
            user->record_at_start = user->record;
    } else if (job->phase == PHASE_WAITING) {
        if (!job->has_key)
            job->key = queue->rules->policy->key ? queue->rules->policy->key(queue, job) : 0;
        job->has_key = true;
        job->subqueue = subqueue_for(user, job->request);
        tree_insert(&job->subqueue->jobs, &job->in_subqueue, subqueue_jobs_in_order);
        tree_insert(&user->waiting, &job->in_user, user_jobs_in_order);
        count_waiting(queue, job->request, 1);
    }
    mark_stale(queue, user);
}

void queue_leave(struct queue *queue, struct job *job)
{
    struct user *user = job->submission->user;

    if (job->phase == PHASE_RUNNING) {
        tree_remove(&user->running, &job->in_user);
        queue->running--;
        user->running_weight -= request_weight(job->request);
    } else if (job->phase == PHASE_WAITING) {
        tree_remove(&user->waiting, &job->in_user);
        tree_remove(&job->subqueue->jobs, &job->in_subqueue);
        if (!tree_size(&job->subqueue->jobs))
            subqueue_close(queue, user, job->subqueue);
        job->subqueue = NULL;
        count_waiting(queue, job->request, -1);
    }
    mark_stale(queue, user);
}

void queue_note_start(struct queue *queue, const struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;

    queue->virtual_time = MAX(queue->virtual_time, job->key);
    user->started_tag = MAX(user->started_tag, job->key);
    user->record.last_start_us = queue->last_start_us = MAX(now_us, queue->last_start_us + 1);
    mark_unsaved(queue, user);
}

/*
 * The patience starts again. Otherwise the task that stays first would become overdue, and then
 * every task that started in its place would go ahead of other users' jobs.
 */
void queue_note_substitute(struct queue *queue, struct job *job, const struct job *other,
                           int64_t now_us)
{
    struct user *user = job->submission->user;

    job->is_substitute = true;
    if (other->id != user->record.head_job_id)
        return;
    tree_remove(&queue->patience, &user->in_patience);
    user->record.head_since_us = now_us;
    user->overdue = false;
    mark_stale(queue, user);
}

bool queue_review_users(struct queue *queue)
{
    bool has_new_shares = false;

    TREE_EACH (user, &queue->users, struct user, in_queue) {
        uint32_t share = rules_share(queue->rules, user->name);

        has_new_shares |= share != user->share;
        user->share = share;
        user->overdue = false;
        mark_stale(queue, user);
    }
    return has_new_shares;
}

/* Returns the user's first waiting job among those that have a site in common with this one. */
static const struct job *first_for_same_sites(const struct job *job)
{
    const struct job *first = NULL;

    VEC_EACH (subqueue, job->submission->user->subqueues)
        if (subqueue_shares_a_site(*subqueue, job) &&
            (!first || own_order(subqueue_head(*subqueue), first) < 0))
            first = subqueue_head(*subqueue);
    return first;
}

void queue_note_end(struct queue *queue, const struct job *job, int64_t ran_us, int64_t stamp_us)
{
    struct user *user = job->submission->user;
    const struct job *head = first_for_same_sites(job);

    user->record.run_before_us = user->record.last_run_us;
    user->record.last_run_us = MAX(ran_us, 1);
    mark_unsaved(queue, user);
    /* A job that overtook an older one must not cost that one its place. */
    if (head && head->id < job->id && !(job->is_substitute && head->submission == job->submission))
        return;
    user->record.last_end_us = stamp_us;
    mark_stale(queue, user);
}

/*
 * Notes which job is the user's first and since when, which is what the patience is counted from.
 */
static void track_head(struct queue *queue, struct user *user, int64_t now_us)
{
    const struct job *head = user_head(user);
    uint64_t head_id = head ? head->id : 0;

    tree_remove(&queue->patience, &user->in_patience);
    if (head_id != user->record.head_job_id) {
        user->record.head_job_id = head_id;
        user->record.head_since_us = head_id == user->record_at_start.head_job_id
                                         ? user->record_at_start.head_since_us
                                         : now_us;
        user->overdue = false;
        mark_unsaved(queue, user);
    }
    if (head && !user->overdue && queue->rules->patience_us && queue->rules->policy->is_ordinal)
        tree_insert(&queue->patience, &user->in_patience, users_by_patience);
}

static int64_t next_overdue_us(const struct queue *queue)
{
    const struct user *longest = TREE_ITEM(tree_first(&queue->patience), struct user, in_patience);

    return longest ? longest->record.head_since_us + queue->rules->patience_us : NEVER_US;
}

int64_t queue_next_change_us(const struct queue *queue)
{
    return queue->rules->policy->follows_usage && queue->waiting ? queue->valued_us + REVALUE_US
                                                                 : next_overdue_us(queue);
}

static void track_usage(struct queue *queue, struct user *user, int64_t now_us)
{
    if (user->record.usage_rate != user->running_weight)
        mark_unsaved(queue, user);
    if (user->unsaved || queue->rules->policy->follows_usage)
        usage_accrue(queue->rules, user, now_us);
}

void queue_refresh(struct queue *queue, int64_t now_us)
{
    if (queue->rules->policy->follows_usage &&
        (uint64_t)(now_us - queue->valued_us) >= REVALUE_US) {
        queue->valued_us = now_us;
        TREE_EACH (user, &queue->users, struct user, in_queue)
            mark_stale(queue, user);
    }
    VEC_EACH (user, queue->stale) {
        track_head(queue, *user, now_us);
        track_usage(queue, *user, now_us);
    }
    while (next_overdue_us(queue) <= now_us) {
        struct user *user = CONTAINER_OF(tree_first(&queue->patience), struct user, in_patience);

        tree_remove(&queue->patience, &user->in_patience);
        user->overdue = true;
        mark_stale(queue, user);
    }
    VEC_EACH (user, queue->stale) {
        VEC_EACH (subqueue, (*user)->subqueues)
            subqueue_reindex(queue, *subqueue);
        (*user)->stale = false;
    }
    queue->stale.len = 0;
}

struct job *queue_first(struct queue *queue, int64_t now_us)
{
    queue_refresh(queue, now_us);

    const struct request_class *class =
        TREE_ITEM(tree_first(&queue->classes), struct request_class, in_queue);

    return class ? subqueue_head(class_head(class)) : NULL;
}

void queue_free(struct queue *queue)
{
    struct user *user;

    while ((user = TREE_ITEM(tree_first(&queue->users), struct user, in_queue))) {
        tree_remove(&queue->users, &user->in_queue);
        VEC_FREE(user->subqueues);
        VEC_FREE(user->exclusions);
        VEC_FREE(user->services);
        VEC_FREE(user->qos_counts);
        VEC_FREE(user->pending);
        user_free_memberships(user);
        free(user);
    }
    VEC_FREE(queue->stale);
    VEC_FREE(queue->unsaved);
    VEC_FREE(queue->deferred_users);
    VEC_FREE(queue->skipped_classes);
    VEC_FREE(queue->skipped_subqueues);
}

struct turn queue_turn_if_submitted(struct queue *queue, uint32_t user_id,
                                    struct resource_request *request, int64_t now_us)
{
    /* The job comes after every real one, and after every time stamp given out in this instant. */
    struct submission submission = {.user = queue_user(queue, user_id),
                                    .submitted_us = now_us + MILLISECOND_US};
    struct job job = {INT64_MAX, &submission, request, .phase = PHASE_WAITING};
    struct user *user = submission.user;
    int64_t last_tag = user->last_tag;

    queue_refresh(queue, now_us);
    job.key = queue->rules->policy->key ? queue->rules->policy->key(queue, &job) : 0;
    user->last_tag = last_tag;
    tree_insert(&user->waiting, &job.in_user, user_jobs_in_order);

    struct turn turn = queue_turn(queue, &job);

    tree_remove(&user->waiting, &job.in_user);
    return turn;
}
