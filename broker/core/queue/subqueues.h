/* How the queue is laid out, for queue.c, which keeps it, and turns.c, which reads it. */
#pragma once

#include "broker/core/queue/queue.h"

struct kind {
    struct demand *demand; /* NULL for a shared lane's own kind */
    struct tree lanes;     /* by turn */
    size_t lane_count;
    struct turn turn;
    bool skipped;
    struct tree_node in_queue;
};

struct lane {
    struct kind *kind;
    struct tree jobs; /* in their user's order */
    struct turn turn;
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

static inline int lane_jobs_in_order(const struct tree_node *a, const struct tree_node *b)
{
    return own_order(CONTAINER_OF(a, struct job, in_lane), CONTAINER_OF(b, struct job, in_lane));
}

static inline struct job *lane_head(const struct lane *lane)
{
    return CONTAINER_OF(tree_first(&lane->jobs), struct job, in_lane);
}

static inline struct lane *kind_head(const struct kind *kind)
{
    return TREE_ITEM(tree_first(&kind->lanes), struct lane, in_kind);
}
