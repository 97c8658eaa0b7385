#include "broker/core/queue/queue.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/subqueues.h"

#define REVALUE_US (60 * SECOND_US)

/*
 * Past this many lanes, a user's further demands share one lane for each GPU request, in which
 * no job overtakes another. That bounds a pass however many different jobs are waiting.
 */
enum {
    MOST_EXACT_SUBQUEUES = 64
};

static int kinds_by_turn(const struct tree_node *a, const struct tree_node *b)
{
    return sort_key_compare(&CONTAINER_OF(a, struct request_class, in_queue)->turn,
                            &CONTAINER_OF(b, struct request_class, in_queue)->turn);
}

static int subqueues_by_turn(const struct tree_node *a, const struct tree_node *b)
{
    return sort_key_compare(&CONTAINER_OF(a, struct subqueue, in_kind)->turn,
                            &CONTAINER_OF(b, struct subqueue, in_kind)->turn);
}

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
        user_turn__init(&user->record);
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

static void kind_refile(struct queue *queue, struct request_class *kind)
{
    const struct subqueue *head = kind_head(kind);

    tree_remove(&queue->kinds, &kind->in_queue);
    if (head && !kind->skipped) {
        kind->turn = head->turn;
        tree_insert(&queue->kinds, &kind->in_queue, kinds_by_turn);
    }
}

static void subqueue_refile(struct queue *queue, struct subqueue *subqueue)
{
    tree_remove(&subqueue->kind->subqueues, &subqueue->in_kind);
    if (!subqueue->skipped) {
        subqueue->turn = queue_sort_key(queue, subqueue_head(subqueue));
        tree_insert(&subqueue->kind->subqueues, &subqueue->in_kind, subqueues_by_turn);
    }
    kind_refile(queue, subqueue->kind);
}

static bool same_gpu_request(const Resources *a, const Resources *b)
{
    return a->gpus == b->gpus && strcmp(a->gpu_model, b->gpu_model) == 0 &&
           strcmp(a->partition, b->partition) == 0 && strcmp(a->qos, b->qos) == 0 &&
           strcmp(a->account, b->account) == 0;
}

/* Else one that no node will take could hold up others that may go elsewhere. */
static bool same_reach(const Reach *a, const Reach *b)
{
    for (size_t i = 0; a->n_sites == b->n_sites && i < a->n_sites; i++)
        if (strcmp(a->sites[i], b->sites[i]) != 0)
            return false;
    return a->n_sites == b->n_sites && a->needs_shared_files == b->needs_shared_files &&
           a->directory == b->directory;
}

static struct subqueue *subqueue_for(struct user *user, struct resource_request *request)
{
    bool exact = user->subqueues.len < MOST_EXACT_SUBQUEUES;

    VEC_EACH (subqueue, user->subqueues)
        if ((*subqueue)->kind == request->kind)
            return *subqueue;
    VEC_EACH (subqueue, user->subqueues)
        if (!exact && !(*subqueue)->kind->request &&
            same_gpu_request(subqueue_head(*subqueue)->request->wanted, request->wanted) &&
            same_reach(subqueue_head(*subqueue)->request->reach, request->reach))
            return *subqueue;

    struct subqueue *subqueue = xcalloc(1, sizeof(*subqueue));

    subqueue->kind =
        exact && request->kind ? request->kind : xcalloc(1, sizeof(struct request_class));
    subqueue->kind->subqueue_count++;
    if (exact) {
        subqueue->kind->request = request;
        request->kind = subqueue->kind;
    }
    VEC_PUSH(user->subqueues, subqueue);
    return subqueue;
}

static void subqueue_close(struct queue *queue, struct user *user, struct subqueue *subqueue)
{
    struct request_class *kind = subqueue->kind;

    for (size_t i = 0; i < user->subqueues.len; i++)
        if (user->subqueues.items[i] == subqueue)
            VEC_DROP(user->subqueues, i);
    tree_remove(&kind->subqueues, &subqueue->in_kind);
    free(subqueue);
    kind_refile(queue, kind);
    if (--kind->subqueue_count)
        return;
    if (kind->request)
        kind->request->kind = NULL;
    free(kind);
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
        queue->waiting++;
        if (job->request->origin)
            job->request->origin->waiting++;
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
        queue->waiting--;
        if (job->request->origin)
            job->request->origin->waiting--;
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

/* Or the task that stays first would run out of patience, and lend that to all the others. */
void queue_note_substitute(struct queue *queue, struct job *job, const struct job *other,
                           int64_t now_us)
{
    struct user *user = job->submission->user;

    job->stood_in = true;
    if (other->id != user->record.head_job_id)
        return;
    tree_remove(&queue->patience, &user->in_patience);
    user->record.head_since_us = now_us;
    user->overdue = false;
    mark_stale(queue, user);
}

void queue_reset(struct queue *queue)
{
    queue->virtual_time = 0;
    TREE_EACH (user, &queue->users, struct user, in_queue) {
        user->share = rules_share(queue->rules, user->name);
        user->last_tag = user->started_tag = 0;
        user->overdue = false;
        mark_stale(queue, user);
    }
}

void queue_note_end(struct queue *queue, const struct job *job, int64_t ran_us, int64_t stamp_us)
{
    struct user *user = job->submission->user;
    const struct job *head = user_head(user);

    user->record.run_before_us = user->record.last_run_us;
    user->record.last_run_us = MAX(ran_us, 1);
    mark_unsaved(queue, user);
    /* A job that overtook an older one must not cost that one its place. */
    if (head && head->id < job->id && !(job->stood_in && head->submission == job->submission))
        return;
    user->record.last_end_us = stamp_us;
    mark_stale(queue, user);
}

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
            subqueue_refile(queue, *subqueue);
        (*user)->stale = false;
    }
    queue->stale.len = 0;
}

struct job *queue_first(struct queue *queue, int64_t now_us)
{
    queue_refresh(queue, now_us);

    const struct request_class *kind =
        TREE_ITEM(tree_first(&queue->kinds), struct request_class, in_queue);

    return kind ? subqueue_head(kind_head(kind)) : NULL;
}

void queue_skip_class(struct queue *queue, const struct job *job)
{
    job->subqueue->kind->skipped = true;
    kind_refile(queue, job->subqueue->kind);
    VEC_PUSH(queue->skipped_kinds, job->subqueue->kind);
}

void queue_skip_subqueue(struct queue *queue, const struct job *job)
{
    job->subqueue->skipped = true;
    subqueue_refile(queue, job->subqueue);
    VEC_PUSH(queue->skipped_subqueues, job->subqueue);
}

bool queue_is_skipped(const struct job *job)
{
    return job->subqueue->skipped || job->subqueue->kind->skipped;
}

void queue_rewind(struct queue *queue)
{
    VEC_EACH (subqueue, queue->skipped_subqueues) {
        (*subqueue)->skipped = false;
        subqueue_refile(queue, *subqueue);
    }
    queue->skipped_subqueues.len = 0;
    VEC_EACH (kind, queue->skipped_kinds) {
        (*kind)->skipped = false;
        kind_refile(queue, *kind);
    }
    queue->skipped_kinds.len = 0;
}

void queue_free(struct queue *queue)
{
    struct user *user;

    while ((user = TREE_ITEM(tree_first(&queue->users), struct user, in_queue))) {
        tree_remove(&queue->users, &user->in_queue);
        VEC_FREE(user->subqueues);
        VEC_FREE(user->exclusions);
        VEC_FREE(user->services);
        free(user);
    }
    VEC_FREE(queue->stale);
    VEC_FREE(queue->unsaved);
    VEC_FREE(queue->skipped_kinds);
    VEC_FREE(queue->skipped_subqueues);
}
