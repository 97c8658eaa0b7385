#include "broker/core/queue/policy.h"

#include <math.h>
#include <strings.h>

#include "base/clock.h"
#include "broker/core/model/run_times.h"

static int64_t came_us(const struct queue *queue, const struct job *job)
{
    int64_t submitted_us = job->submission->submitted_us;

    return queue->rules->ties_by_submission
               ? submitted_us
               : MAX(submitted_us, job->submission->user->record.last_end_us);
}

static void ordinal_turn(const struct queue *queue, const struct job *job, struct sort_key *turn)
{
    turn->numbers[SORT_RANK] = queue_ordinal(job);
    turn->numbers[SORT_SINCE] = came_us(queue, job);
}

static void ordinal_gpus_turn(const struct queue *queue, const struct job *job,
                              struct sort_key *turn)
{
    turn->numbers[SORT_RANK] = job->submission->user->running_weight + queue_weight_through(job);
    turn->numbers[SORT_SINCE] = came_us(queue, job);
}

static void turn_by_key(const struct queue *queue, const struct job *job, struct sort_key *turn)
{
    (void)queue;
    turn->numbers[SORT_RANK] = job->key;
    turn->numbers[SORT_SINCE] = job->submission->submitted_us;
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

/* All levels rise at one rate, so a level is a head start, and the order never needs revising. */
static int64_t priority_key(struct queue *queue, const struct job *job)
{
    return job->submission->submitted_us -
           (int64_t)job->request->qos->priority * queue->rules->ageing_s * SECOND_US;
}

static void round_robin_turn(const struct queue *queue, const struct job *job,
                             struct sort_key *turn)
{
    (void)queue;
    turn->numbers[SORT_RANK] = tree_rank(&job->in_user);
    turn->numbers[SORT_SINCE] = job->submission->user->record.last_start_us;
}

static double decay(const struct rules *rules, int64_t span_us)
{
    return exp2(-(double)span_us / (double)(rules->half_life_s * SECOND_US));
}

double usage_at(const struct rules *rules, const struct user *user, int64_t time_us)
{
    double kept = decay(rules, MAX(time_us - user->record.usage_us, 0));

    return user->record.usage * kept +
           (double)user->record.usage_rate * rules->half_life_s / M_LN2 * (1 - kept);
}

void usage_accrue(const struct rules *rules, struct user *user, int64_t now_us)
{
    user->record.usage = usage_at(rules, user, now_us);
    user->record.usage_us = now_us;
    user->record.usage_rate = user->running_weight;
}

void usage_give_back(const struct rules *rules, const struct job *job, int64_t span_us,
                     int64_t now_us)
{
    struct user *user = job->submission->user;
    double counted = (double)request_weight(job->request) * rules->half_life_s / M_LN2 *
                     (1 - decay(rules, span_us));

    usage_accrue(rules, user, now_us);
    user->record.usage = fmax(user->record.usage - counted, 0);
}

double fair_share_factor(double usage, double share)
{
    return exp2(-usage / share);
}

/* The factor falls as usage over share rises, whatever the totals. All are valued at one moment. */
static void fair_share_turn(const struct queue *queue, const struct job *job, struct sort_key *turn)
{
    const struct user *user = job->submission->user;
    double usage =
        user->record.usage * decay(queue->rules, queue->valued_us - user->record.usage_us);

    turn->numbers[SORT_RANK] = (int64_t)fmin(usage * USUAL_SHARE / user->share, 0x1p62);
    turn->numbers[SORT_SINCE] = queue_ordinal(job);
}

static int64_t finish_tag(struct queue *queue, const struct job *job)
{
    struct user *user = job->submission->user;
    /* Jobs that left the queue without starting took no service. */
    int64_t previous = tree_size(&user->waiting) ? user->last_tag : user->started_tag;
    int64_t work = request_weight(job->request) * run_time_key(queue, job) / user->share;

    return user->last_tag = MIN(MAX(queue->virtual_time, previous), INT64_MAX / 2) + MAX(work, 1);
}

static const struct policy policies[] = {
    {"ordinal", "ordinal (a job's place among its user's jobs), lowest first", NULL, ordinal_turn,
     true},
    {"ordinal-gpus", "the GPUs that each user would then hold, fewest first", NULL,
     ordinal_gpus_turn, true},
    {"fcfs", "time of submission, earliest first", NULL, turn_by_key},
    {"sjf", "expected run time, shortest first", run_time_key, turn_by_key},
    {"edf", "deadline, earliest first", deadline_key, turn_by_key},
    {"priority", "QoS level, which rises as a job waits", priority_key, turn_by_key},
    {"round-robin", "taking one job from each user in turn", NULL, round_robin_turn},
    {"fair-share", "each user's recent usage relative to their share, least first", NULL,
     fair_share_turn, false, true},
    {"wfq", "the GPU time that each user has asked for relative to their share, least first",
     finish_tag, turn_by_key},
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
    return "ordinal, ordinal-gpus, fcfs, sjf, edf, priority, round-robin, fair-share or wfq";
}
