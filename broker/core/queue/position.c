/* Works out where a job stands in the queue, and which jobs are ahead of it. */
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"
#include "broker/core/queue/subqueues.h"

/* A sort key takes at most this many of its user's lower nice values into account. */
enum {
    MOST_NICE_LEVELS = 16
};

/*
 * In a longer queue than this, counting the jobs ahead would stall the broker, so users are
 * sampled.
 */
enum {
    MOST_COUNTED_JOBS = 20000,
    SAMPLED_USERS = 32
};

/* Counts the subqueue's jobs that come before one of the same user. */
static uint32_t count_before(const struct subqueue *subqueue, const struct job *job)
{
    const struct tree_node *from =
        tree_seek(&subqueue->jobs, &job->in_subqueue, subqueue_jobs_in_order);

    return from ? tree_rank(from) : tree_size(&subqueue->jobs);
}

uint32_t queue_own_jobs_before(const struct job *job)
{
    uint32_t count = tree_rank(&job->in_user);

    VEC_EACH (subqueue, job->submission->user->subqueues)
        if (!subqueue_shares_a_site(*subqueue, job))
            count -= count_before(*subqueue, job);
    return count;
}

uint32_t queue_ordinal(const struct job *job)
{
    if (job->phase == PHASE_WAITING)
        return tree_size(&job->submission->user->running) + queue_own_jobs_before(job) + 1;
    return job->phase == PHASE_RUNNING ? tree_rank(&job->in_user) + 1 : 0;
}

bool queue_is_overdue(const struct job *job)
{
    return job->submission->user->overdue && job->submission->user->record.head_job_id == job->id;
}

static struct sort_key sort_key_without_nice(const struct queue *queue, const struct job *job)
{
    bool overdue = queue_is_overdue(job);
    struct sort_key sort_key = {{!overdue - 2 * (int64_t)job->priority, 0,
                                 job->submission->user->record.head_since_us, (int64_t)job->id}};

    if (!overdue)
        queue->rules->policy->set_sort_key(queue, job, &sort_key);
    return sort_key;
}

/* Returns the user's last job that has the same priority and a lower nice value, or NULL. */
static const struct job *last_less_nice(const struct job *job)
{
    const struct tree *waiting = &job->submission->user->waiting;
    struct job probe = {.key = INT64_MIN, .priority = job->priority, .nice = job->nice};
    const struct job *before = TREE_ITEM(
        tree_previous(tree_seek(waiting, &probe.in_user, user_jobs_in_order)), struct job, in_user);

    return before && before->priority == job->priority ? before : NULL;
}

/*
 * Under an ordinal policy, --nice acts by changing the ordinals. Under the others, a job is put
 * just behind its user's less nice ones.
 */
struct sort_key queue_sort_key(const struct queue *queue, const struct job *job)
{
    struct sort_key sort_key = sort_key_without_nice(queue, job);
    const struct job *before = job;

    for (int levels = 0; !queue->rules->policy->is_ordinal && levels < MOST_NICE_LEVELS &&
                         (before = last_less_nice(before));
         levels++) {
        struct sort_key theirs = sort_key_without_nice(queue, before);

        theirs.numbers[SORT_JOB] = INT64_MAX / 2 + tree_rank(&job->in_user);
        if (sort_key_compare(&theirs, &sort_key) > 0)
            sort_key = theirs;
    }
    return sort_key;
}

struct turn queue_turn(const struct queue *queue, const struct job *job)
{
    return (struct turn){queue_sort_key(queue, job), job->submission->submitted_us};
}

struct sort_key queue_sort_key_at(const struct queue *queue, struct turn turn, uint32_t level)
{
    int64_t *rank = &turn.sort_key.numbers[SORT_RANK];

    if (queue->rules->policy->uses_levels)
        *rank = MAX(*rank, policy_level_key(queue->rules, turn.submitted_us, level));
    return turn.sort_key;
}

/* Returns the sort key that follows that of the queue's first subqueue, or NULL. */
static const struct sort_key *second_sort_key(const struct subqueue *first)
{
    const struct subqueue *subqueue =
        TREE_ITEM(tree_next(&first->in_class), struct subqueue, in_class);
    const struct request_class *class =
        TREE_ITEM(tree_next(&first->class->in_queue), struct request_class, in_queue);

    if (subqueue && (!class || sort_key_compare(&subqueue->sort_key, &class->sort_key) < 0))
        return &subqueue->sort_key;
    return class ? &class->sort_key : NULL;
}

struct levels queue_levels_due(const struct queue *queue, const struct job *job)
{
    struct levels due = {0, job->subqueue->below_level};
    const struct sort_key *second =
        queue->rules->policy->uses_levels && job->request->reach->n_sites != 1
            ? second_sort_key(job->subqueue)
            : NULL;

    if (!second)
        return due;

    struct turn turn = queue_turn(queue, job);

    VEC_EACH (candidate, job->request->candidates) {
        uint32_t level = candidate_qos(candidate)->priority;
        struct sort_key there = queue_sort_key_at(queue, turn, level);

        if (levels_include(due, level) && sort_key_compare(&there, second) > 0)
            due.least = level + 1;
    }
    return due;
}

int64_t queue_weight_through(const struct job *job)
{
    int64_t weight = request_weight(job->request);

    VEC_EACH (subqueue, job->submission->user->subqueues)
        if (subqueue_shares_a_site(*subqueue, job))
            weight +=
                count_before(*subqueue, job) * request_weight(subqueue_head(*subqueue)->request);
    return weight;
}

struct job *queue_next_with_same_request(const struct job *job)
{
    struct job *next = TREE_ITEM(tree_next(&job->in_subqueue), struct job, in_subqueue);

    return next && next->request == job->request ? next : NULL;
}

static struct job *if_peer(const struct tree_node *node, const struct job *job)
{
    struct job *other = TREE_ITEM(node, struct job, in_user);

    return other && other->submission == job->submission && other->priority == job->priority &&
                   other->nice == job->nice && other->key == job->key
               ? other
               : NULL;
}

struct job *queue_first_peer(const struct job *job)
{
    struct job probe = {job->submission->id, .key = job->key, .priority = job->priority,
                        .nice = job->nice};

    return if_peer(tree_seek(&job->submission->user->waiting, &probe.in_user, user_jobs_in_order),
                   job);
}

struct job *queue_next_peer(const struct job *job)
{
    return if_peer(tree_next(&job->in_user), job);
}

size_t queue_subqueue_size(const struct job *job)
{
    return tree_size(&job->subqueue->jobs);
}

/* Counts the subqueue's jobs whose sort keys are below the limit. They rise along the subqueue. */
static uint32_t count_ahead(const struct queue *queue, const struct subqueue *subqueue,
                            const struct sort_key *limit)
{
    const struct tree_node *first_behind = NULL;

    for (const struct tree_node *at = subqueue->jobs.root; at;) {
        struct sort_key sort_key = queue_sort_key(queue, CONTAINER_OF(at, struct job, in_subqueue));
        bool is_ahead = sort_key_compare(&sort_key, limit) < 0;

        first_behind = is_ahead ? first_behind : at;
        at = at->child[is_ahead];
    }
    return first_behind ? tree_rank(first_behind) : tree_size(&subqueue->jobs);
}

static bool always_counts(const struct queue *queue, const struct user *user, const struct job *job)
{
    return queue->waiting <= MOST_COUNTED_JOBS || user == job->submission->user ||
           (uint64_t)tree_size(&user->waiting) * SAMPLED_USERS > queue->waiting;
}

bool queue_each_ahead(const struct queue *queue, const struct job *job,
                      void (*visit)(void *context, const struct job *first, uint32_t count),
                      void *context)
{
    struct sort_key own = queue_sort_key(queue, job);
    uint32_t others = 0, passed = 0;

    TREE_EACH (user, &queue->users, struct user, in_queue)
        others += user->subqueues.len && !always_counts(queue, user, job);

    uint32_t stride = MAX(howmany(others, SAMPLED_USERS), 1);

    TREE_EACH (user, &queue->users, struct user, in_queue) {
        uint32_t weight = 1;

        /* Each sampled user stands for those up to the next one that is sampled. */
        if (user->subqueues.len && !always_counts(queue, user, job)) {
            weight = passed % stride ? 0 : MIN(stride, others - passed);
            passed++;
        }
        for (size_t i = 0; weight && i < user->subqueues.len; i++) {
            const struct subqueue *subqueue = user->subqueues.items[i];
            uint32_t count = sort_key_compare(&subqueue->sort_key, &own) < 0
                                 ? count_ahead(queue, subqueue, &own)
                                 : 0;

            if (count)
                visit(context, subqueue_head(subqueue), weight * count);
        }
    }
    return stride == 1;
}

bool queue_leads_its_class(const struct job *job)
{
    return class_head(job->subqueue->class) == job->subqueue && subqueue_head(job->subqueue) == job;
}
