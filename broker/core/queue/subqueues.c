/* Keeps subqueues and classes in order, and takes those that a pass skips out of it. */
#include "broker/core/queue/subqueues.h"

#include <string.h>

/*
 * Once a user has this many subqueues, their further requests go into mixed ones, one for each kind
 * of GPU request. No job overtakes another in a subqueue, so this bounds the work of a pass however
 * many different jobs are waiting.
 */
enum {
    MOST_EXACT_SUBQUEUES = 64
};

static int classes_by_sort_key(const struct tree_node *a, const struct tree_node *b)
{
    return sort_key_compare(&CONTAINER_OF(a, struct request_class, in_queue)->sort_key,
                            &CONTAINER_OF(b, struct request_class, in_queue)->sort_key);
}

static int subqueues_by_sort_key(const struct tree_node *a, const struct tree_node *b)
{
    return sort_key_compare(&CONTAINER_OF(a, struct subqueue, in_class)->sort_key,
                            &CONTAINER_OF(b, struct subqueue, in_class)->sort_key);
}

static void class_reindex(struct queue *queue, struct request_class *class)
{
    const struct subqueue *head = class_head(class);

    tree_remove(&queue->classes, &class->in_queue);
    if (head && !class->skipped) {
        class->sort_key = head->sort_key;
        tree_insert(&queue->classes, &class->in_queue, classes_by_sort_key);
    }
}

void subqueue_reindex(struct queue *queue, struct subqueue *subqueue)
{
    tree_remove(&subqueue->class->subqueues, &subqueue->in_class);
    if (!subqueue->skipped) {
        struct turn turn = queue_turn(queue, subqueue_head(subqueue));

        subqueue->sort_key = subqueue->below_level
                                 ? queue_sort_key_at(queue, turn, subqueue->below_level - 1)
                                 : turn.sort_key;
        tree_insert(&subqueue->class->subqueues, &subqueue->in_class, subqueues_by_sort_key);
    }
    class_reindex(queue, subqueue->class);
}

static bool same_gpu_request(const Resources *a, const Resources *b)
{
    return a->gpus == b->gpus && strcmp(a->gpu_model, b->gpu_model) == 0 &&
           strcmp(a->partition, b->partition) == 0 && strcmp(a->qos, b->qos) == 0 &&
           strcmp(a->account, b->account) == 0;
}

/*
 * Jobs share a mixed subqueue only if they may use the same nodes. Otherwise one that no node will
 * take could hold up others that could run elsewhere.
 */
static bool same_reach(const Reach *a, const Reach *b)
{
    for (size_t i = 0; a->n_sites == b->n_sites && i < a->n_sites; i++)
        if (strcmp(a->sites[i], b->sites[i]) != 0)
            return false;
    return a->n_sites == b->n_sites && a->needs_shared_files == b->needs_shared_files &&
           a->directory == b->directory;
}

struct subqueue *subqueue_for(struct user *user, struct resource_request *request)
{
    bool exact = user->subqueues.len < MOST_EXACT_SUBQUEUES;

    VEC_EACH (subqueue, user->subqueues)
        if ((*subqueue)->class == request->class)
            return *subqueue;
    VEC_EACH (subqueue, user->subqueues)
        if (!exact && !(*subqueue)->class->request &&
            same_gpu_request(subqueue_head(*subqueue)->request->wanted, request->wanted) &&
            same_reach(subqueue_head(*subqueue)->request->reach, request->reach))
            return *subqueue;

    struct subqueue *subqueue = xcalloc(1, sizeof(*subqueue));

    subqueue->allowed_sites = request->allowed_sites;
    subqueue->class =
        exact && request->class ? request->class : xcalloc(1, sizeof(struct request_class));
    subqueue->class->subqueue_count++;
    if (exact) {
        subqueue->class->request = request;
        request->class = subqueue->class;
    }
    VEC_PUSH(user->subqueues, subqueue);
    return subqueue;
}

void subqueue_close(struct queue *queue, struct user *user, struct subqueue *subqueue)
{
    struct request_class *class = subqueue->class;

    for (size_t i = 0; i < user->subqueues.len; i++)
        if (user->subqueues.items[i] == subqueue)
            VEC_DROP(user->subqueues, i);
    tree_remove(&class->subqueues, &subqueue->in_class);
    free(subqueue);
    class_reindex(queue, class);
    if (--class->subqueue_count)
        return;
    if (class->request)
        class->request->class = NULL;
    free(class);
}

void queue_skip_class(struct queue *queue, const struct job *job)
{
    job->subqueue->class->skipped = true;
    class_reindex(queue, job->subqueue->class);
    VEC_PUSH(queue->skipped_classes, job->subqueue->class);
}

void queue_skip_subqueue(struct queue *queue, const struct job *job)
{
    job->subqueue->skipped = true;
    subqueue_reindex(queue, job->subqueue);
    VEC_PUSH(queue->skipped_subqueues, job->subqueue);
}

void queue_defer(struct queue *queue, const struct job *job, uint32_t level)
{
    job->subqueue->below_level = level;
    subqueue_reindex(queue, job->subqueue);
    /* The user is noted and not the subqueue, which is freed if all its jobs start. */
    VEC_PUSH(queue->deferred_users, job->submission->user);
}

bool queue_is_skipped(const struct job *job)
{
    return job->subqueue->skipped || job->subqueue->class->skipped;
}

void queue_rewind(struct queue *queue)
{
    VEC_EACH (user, queue->deferred_users) {
        VEC_EACH (subqueue, (*user)->subqueues) {
            if (!(*subqueue)->below_level)
                continue;
            (*subqueue)->below_level = 0;
            subqueue_reindex(queue, *subqueue);
        }
    }
    queue->deferred_users.len = 0;
    VEC_EACH (subqueue, queue->skipped_subqueues) {
        (*subqueue)->skipped = false;
        subqueue_reindex(queue, *subqueue);
    }
    queue->skipped_subqueues.len = 0;
    VEC_EACH (class, queue->skipped_classes) {
        (*class)->skipped = false;
        class_reindex(queue, *class);
    }
    queue->skipped_classes.len = 0;
}
