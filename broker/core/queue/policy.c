#include "broker/core/queue/policy.h"

#include <math.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/fair_share.h"

/* Among equal ordinals, the user who has gone longest since a job of theirs ended comes first. */
static int64_t waits_since_us(const struct queue *queue, const struct job *job)
{
    int64_t submitted_us = job->submission->submitted_us;

    return queue->rules->ties_by_submission
               ? submitted_us
               : MAX(submitted_us, job->submission->user->record.last_end_us);
}

static void sort_by_ordinal(const struct queue *queue, const struct job *job,
                            struct sort_key *sort_key)
{
    sort_key->numbers[SORT_RANK] = queue_ordinal(job);
    sort_key->numbers[SORT_SINCE] = waits_since_us(queue, job);
}

static void sort_by_gpus(const struct queue *queue, const struct job *job,
                         struct sort_key *sort_key)
{
    sort_key->numbers[SORT_RANK] =
        job->submission->user->running_weight + queue_weight_through(job);
    sort_key->numbers[SORT_SINCE] = waits_since_us(queue, job);
}

static void sort_by_key(const struct queue *queue, const struct job *job, struct sort_key *sort_key)
{
    (void)queue;
    sort_key->numbers[SORT_RANK] = job->key;
    sort_key->numbers[SORT_SINCE] = job->submission->submitted_us;
}

static int64_t run_time_key(struct queue *queue, const struct job *job)
{
    int64_t learned_s =
        job->request->wanted->n_estimates ? 0 : run_times_typical_s(run_times_of(queue->core, job));

    return learned_s && (!job->request->wanted->time_limit_s ||
                         learned_s < job->request->wanted->time_limit_s)
               ? learned_s
               : request_run_s(job->request);
}

static int64_t deadline_key(struct queue *queue, const struct job *job)
{
    (void)queue;
    return job->deadline_us ? job->deadline_us : NEVER_US;
}

/* A job's key is for its first turn, which is at the sites where its level is highest. */
static int64_t priority_key(struct queue *queue, const struct job *job)
{
    uint32_t level = 0;

    VEC_EACH (site, queue->core->cluster.sites.all)
        if ((*site)->has_levels && request_allows_site(job->request, *site))
            level = MAX(level, request_qos(job->request, *site)->priority);
    return policy_level_key(queue->rules, job->submission->submitted_us, level);
}

static void sort_by_round(const struct queue *queue, const struct job *job,
                          struct sort_key *sort_key)
{
    (void)queue;
    sort_key->numbers[SORT_RANK] = queue_own_jobs_before(job);
    sort_key->numbers[SORT_SINCE] = job->submission->user->record.last_start_us;
}

/*
 * The fair-share factor falls as usage over share rises, whatever the totals are, so that ratio
 * gives the order. All users are valued at the same time, so that their keys can be compared.
 */
static void sort_by_usage(const struct queue *queue, const struct job *job,
                          struct sort_key *sort_key)
{
    const struct user *user = job->submission->user;
    double usage = usage_valued_at(queue->rules, user, queue->valued_us);

    sort_key->numbers[SORT_RANK] = (int64_t)fmin(usage * USUAL_SHARE / user->share, 0x1p62);
    sort_key->numbers[SORT_SINCE] = queue_ordinal(job);
}

/* Weighted fair queueing: the key is the virtual time at which the job's work would be done. */
static int64_t finish_tag(struct queue *queue, const struct job *job)
{
    struct user *user = job->submission->user;
    /* Jobs that left the queue without starting must not count against their user. */
    int64_t previous = tree_size(&user->waiting) ? user->last_tag : user->started_tag;
    int64_t work = request_weight(job->request) * run_time_key(queue, job) / user->share;

    return user->last_tag = MIN(MAX(queue->virtual_time, previous), INT64_MAX / 2) + MAX(work, 1);
}

static const struct policy policies[] = {
    {"ordinal", "ordinal (a job's place among its user's jobs), lowest first", NULL,
     sort_by_ordinal, true},
    {"ordinal-gpus", "the GPUs that each user would then hold, fewest first", NULL, sort_by_gpus,
     true},
    {"fcfs", "time of submission, earliest first", NULL, sort_by_key},
    {"sjf", "expected run time, shortest first", run_time_key, sort_by_key},
    {"edf", "deadline, earliest first", deadline_key, sort_by_key},
    {"priority", "QoS level, which rises as a job waits", priority_key, sort_by_key,
     .uses_levels = true},
    {"round-robin", "taking one job from each user in turn", NULL, sort_by_round},
    {"fair-share", "each user's recent usage relative to their share, least first", NULL,
     sort_by_usage, false, true},
    {"wfq", "the GPU time that each user has asked for relative to their share, least first",
     finish_tag, sort_by_key},
};

const struct policy *policy_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(policies); i++)
        if (strcasecmp(policies[i].name, name) == 0)
            return &policies[i];
    return NULL;
}

const char *policy_names(void)
{
    static char list[512];

    for (size_t i = 0; i < ARRAY_LEN(policies); i++)
        list_write_choice(list, sizeof(list), i, ARRAY_LEN(policies), policies[i].name);
    return list;
}
