/* The queue's inner structure, which subqueues.c maintains and position.c reads. */
#pragma once

#include "broker/core/queue/queue.h"

struct request_class {
    struct resource_request *request; /* NULL if it is the class of one mixed subqueue */
    struct tree subqueues;            /* those that are not skipped, by sort key */
    size_t subqueue_count;
    struct sort_key sort_key; /* that of its first subqueue */
    bool skipped;
    struct tree_node in_queue;
};

struct subqueue {
    struct request_class *class;
    struct tree jobs;         /* in their user's own order */
    struct sort_key sort_key; /* that of its first job */
    uint64_t allowed_sites;   /* the same for all its jobs' requests */
    uint32_t below_level;     /* see queue_defer; 0 unless it has been deferred */
    bool skipped;
    struct tree_node in_class;
};

/* Returns the user's subqueue for a request. A new one must be given a job at once. */
struct subqueue *subqueue_for(struct user *user, struct resource_request *request);
/* Frees a subqueue whose last job has left. */
void subqueue_close(struct queue *queue, struct user *user, struct subqueue *subqueue);
/* Works out its sort key again, and its class's. */
void subqueue_reindex(struct queue *queue, struct subqueue *subqueue);

/* The order of one user's waiting jobs. */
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

static inline bool subqueue_shares_a_site(const struct subqueue *subqueue, const struct job *job)
{
    return subqueue->allowed_sites & job->request->allowed_sites;
}

static inline struct subqueue *class_head(const struct request_class *class)
{
    return TREE_ITEM(tree_first(&class->subqueues), struct subqueue, in_class);
}
