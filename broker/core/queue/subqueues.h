/* How the queue is laid out, for queue.c, which keeps it, and turns.c, which reads it. */
#pragma once

#include "broker/core/queue/queue.h"

struct request_class {
    struct resource_request *request; /* NULL for a shared lane's own kind */
    struct tree subqueues;            /* by turn */
    size_t subqueue_count;
    struct sort_key turn;
    bool skipped;
    struct tree_node in_queue;
};

struct subqueue {
    struct request_class *kind;
    struct tree jobs; /* in their user's order */
    struct sort_key turn;
    bool skipped;
    struct tree_node in_kind;
};

static inline int own_order(const struct job *a, const struct job *b)
{
    if (a->priority != b->priority)
        return COMPARE(b->priority, a->priority);
    if (a->nice != b->nice)
        return COMPARE(a->nice, b->nice);
    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->id, b->id);
}

static inline int user_jobs_in_order(const struct tree_node *a, const struct tree_node *b)
{
    return own_order(CONTAINER_OF(a, struct job, in_user), CONTAINER_OF(b, struct job, in_user));
}

static inline int subqueue_jobs_in_order(const struct tree_node *a, const struct tree_node *b)
{
    return own_order(CONTAINER_OF(a, struct job, in_subqueue),
                     CONTAINER_OF(b, struct job, in_subqueue));
}

static inline struct job *subqueue_head(const struct subqueue *subqueue)
{
    return CONTAINER_OF(tree_first(&subqueue->jobs), struct job, in_subqueue);
}

static inline struct subqueue *kind_head(const struct request_class *kind)
{
    return TREE_ITEM(tree_first(&kind->subqueues), struct subqueue, in_kind);
}
