/* Where a job stands in the queue, and who stands beside and ahead of it. */
#include "base/clock.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"
#include "broker/core/queue/subqueues.h"

/* How far a job looks back over its user's values of --nice. */
enum {
    MOST_NICE_LEVELS = 16
};

/* Past these, counting the jobs ahead of one would hold the broker up. */
enum {
    MOST_COUNTED_JOBS = 20000,
    SAMPLED_USERS = 32
};

uint32_t queue_ordinal(const struct job *job)
{
    if (job->phase != PHASE_WAITING && job->phase != PHASE_RUNNING)
        return 0;

    uint32_t ahead = job->phase == PHASE_WAITING ? tree_size(&job->submission->user->running) : 0;

    return ahead + tree_rank(&job->in_user) + 1;
}

bool queue_is_overdue(const struct job *job)
{
    return job->submission->user->overdue && job->submission->user->record.head_job_id == job->id;
}

static struct sort_key own_turn(const struct queue *queue, const struct job *job)
{
    bool overdue = queue_is_overdue(job);
    struct sort_key turn = {{!overdue - 2 * (int64_t)job->priority, 0,
                             job->submission->user->record.head_since_us, (int64_t)job->id}};

    if (!overdue)
        queue->rules->policy->turn(queue, job, &turn);
    return turn;
}

/* The last of its user's jobs that are less nice, under the same priority; or NULL. */
static const struct job *last_less_nice(const struct job *job)
{
    const struct tree *waiting = &job->submission->user->waiting;
    struct job probe = {.key = INT64_MIN, .priority = job->priority, .nice = job->nice};
    const struct job *before = TREE_ITEM(
        tree_previous(tree_seek(waiting, &probe.in_user, user_jobs_in_order)), struct job, in_user);

    return before && before->priority == job->priority ? before : NULL;
}

/* Where there are no ordinals to swap, a nicer job stands just behind its user's less nice ones. */
struct sort_key queue_sort_key(const struct queue *queue, const struct job *job)
{
    struct sort_key turn = own_turn(queue, job);
    const struct job *before = job;

    for (int levels = 0; !queue->rules->policy->is_ordinal && levels < MOST_NICE_LEVELS &&
                         (before = last_less_nice(before));
         levels++) {
        struct sort_key theirs = own_turn(queue, before);

        theirs.numbers[SORT_JOB] = INT64_MAX / 2 + tree_rank(&job->in_user);
        if (sort_key_compare(&theirs, &turn) > 0)
            turn = theirs;
    }
    return turn;
}

struct sort_key queue_sort_key_if_submitted(struct queue *queue, uint32_t user_id,
                                            struct resource_request *request, int64_t now_us)
{
    /* It comes after every real job, and every time stamp that was given out in this instant. */
    struct submission submission = {.user = queue_user(queue, user_id),
                                    .submitted_us = now_us + MILLISECOND_US};
    struct job job = {INT64_MAX, &submission, request, .phase = PHASE_WAITING};
    struct user *user = submission.user;
    int64_t last_tag = user->last_tag;

    queue_refresh(queue, now_us);
    job.key = queue->rules->policy->key ? queue->rules->policy->key(queue, &job) : 0;
    user->last_tag = last_tag;
    tree_insert(&user->waiting, &job.in_user, user_jobs_in_order);

    struct sort_key turn = queue_sort_key(queue, &job);

    tree_remove(&user->waiting, &job.in_user);
    return turn;
}

/* Of its user's lane; all of them where there is no such job. */
static uint32_t count_before(const struct subqueue *subqueue, const struct job *job)
{
    const struct tree_node *from =
        job ? tree_seek(&subqueue->jobs, &job->in_subqueue, subqueue_jobs_in_order) : NULL;

    return from ? tree_rank(from) : tree_size(&subqueue->jobs);
}

int64_t queue_weight_through(const struct job *job)
{
    int64_t weight = request_weight(job->request);

    VEC_EACH (subqueue, job->submission->user->subqueues)
        weight += count_before(*subqueue, job) * request_weight(subqueue_head(*subqueue)->request);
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

/* A user's turns rise in the order of their jobs. NULL if all are ahead. */
static const struct job *first_not_ahead(const struct queue *queue, const struct user *user,
                                         const struct sort_key *limit)
{
    const struct job *first = NULL;

    for (const struct tree_node *at = user->waiting.root; at;) {
        const struct job *job = CONTAINER_OF(at, struct job, in_user);
        struct sort_key turn = queue_sort_key(queue, job);
        bool is_ahead = sort_key_compare(&turn, limit) < 0;

        first = is_ahead ? first : job;
        at = at->child[is_ahead];
    }
    return first;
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

        /* Each of the others that is picked stands for those up to the next. */
        if (user->subqueues.len && !always_counts(queue, user, job)) {
            weight = passed % stride ? 0 : MIN(stride, others - passed);
            passed++;
        }

        const struct job *end = weight ? first_not_ahead(queue, user, &own) : NULL;

        for (size_t i = 0; weight && i < user->subqueues.len; i++) {
            const struct subqueue *subqueue = user->subqueues.items[i];
            uint32_t count = count_before(subqueue, end);

            if (count)
                visit(context, subqueue_head(subqueue), weight * count);
        }
    }
    return stride == 1;
}

bool queue_leads_its_class(const struct job *job)
{
    return kind_head(job->subqueue->kind) == job->subqueue && subqueue_head(job->subqueue) == job;
}
