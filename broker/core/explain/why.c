#include "broker/core/explain/why.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse/dates.h"
#include "base/text.h"
#include "broker/core/explain/alternatives.h"
#include "broker/core/explain/obstacles.h"
#include "broker/core/explain/other_sites.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/fair_share.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"
#include "broker/core/schedule/batch_plans.h"
#include "broker/core/schedule/preempt.h"
#include "broker/core/schedule/schedule.h"
#include "broker/core/schedule/wait_for_faster.h"
#include "proto/model/money.h"

enum {
    MOST_LINES = 33,
    MOST_NAMED = 5
};

struct ahead_user {
    const struct user *user;
    uint64_t jobs;
};

struct inquiry {
    struct core *core;
    struct job *job;
    struct fit_query query;
    struct arena *arena;
    Explanation *out;
    VEC(struct ahead_user) ahead;
    double work_ahead;  /* in weight times microseconds; negative if a job ahead has no limit */
    int64_t soonest_us; /* when some node will have room for the job */
    bool could_fit;     /* some node at the job's sites could run it */
};

PRINTF_LIKE(2) static void add_line(const struct inquiry *inquiry, const char *format, ...)
{
    struct error line;

    FORMAT_INTO(line.text, format);
    if (inquiry->out->n_lines < MOST_LINES)
        inquiry->out->lines[inquiry->out->n_lines++] = arena_strdup(inquiry->arena, line.text);
}

static void explain_dependency(const struct inquiry *inquiry, const struct dependency *dependency)
{
    const struct tracker *tracker = dependency->tracker;
    bool never = dependency->state == DEPENDENCY_STATE_NEVER;

    if (dependency->not_before_us)
        add_line(inquiry,
                 "It waits until %s, because its dependency adds a delay to another job's start.",
                 format_zoned_moment(dependency->not_before_us).text);
    else if (never && tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK)
        add_line(inquiry, "It needs job %" PRIu64 " to fail, but that job has completed.",
                 tracker->job_id);
    else if (never)
        add_line(inquiry, "It needs job %" PRIu64 " to complete, but that job %s.", tracker->job_id,
                 core_job(inquiry->core, tracker->job_id) ? "can never start"
                                                          : "ended without completing");
    else
        add_line(inquiry, "It waits for job %" PRIu64 "%s.", tracker->job_id,
                 tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTER ? " to start"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON
                     ? ", which has the same name, to end"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERANY   ? " to end"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK ? " to fail"
                                                                           : " to complete");
}

static void explain_phase(const struct inquiry *inquiry)
{
    const struct job *job = inquiry->job;

    if (job->attempts)
        add_line(inquiry,
                 "It has been requeued after %u attempt%s; 'gpool show %" PRIu64 "' says why.",
                 job->attempts, plural(job->attempts), job->id);
    if (job->phase == PHASE_HELD)
        add_line(inquiry,
                 "It is held. 'gpool release %" PRIu64 "' returns it to its place in the queue.",
                 job->id);
    else if (job->phase == PHASE_THROTTLED)
        add_line(inquiry,
                 "Its array lets only %u task%s run at a time, and earlier tasks go first.",
                 job->submission->throttle, plural(job->submission->throttle));
    else if (job->phase == PHASE_UNRECONCILED && inquiry->core->unreconciled_nodes)
        add_line(
            inquiry,
            "The broker was restored from a backup, and %u node%s yet to report whether this job "
            "ran there; see 'gpool nodes'.",
            inquiry->core->unreconciled_nodes,
            inquiry->core->unreconciled_nodes == 1 ? " has" : "s have");
    if (job->is_restored)
        add_line(inquiry,
                 "It was restored from a backup, and is held in case it was cancelled after that "
                 "backup. 'gpool release %" PRIu64
                 "' lets it start, and 'gpool release --restored' does so for all such jobs.",
                 job->id);
    if (job_is_blocked(job))
        add_line(inquiry, "It cannot start: %s.",
                 dependency_sets_cause(inquiry->core, inquiry->arena, job));
    else if (job->dependency_set && job->dependency_set->any_will_do)
        add_line(inquiry, "It can start once any one of these waits is over:");
    for (size_t i = 0; job->dependency_set && i < job->dependency_set->dependency_count; i++)
        if (job->dependency_set->dependencies[i].state == job->dependency_set->state)
            explain_dependency(inquiry, &job->dependency_set->dependencies[i]);
}

static int by_limit(const void *a, const void *b)
{
    return COMPARE((*(struct run *const *)a)->limit_us, (*(struct run *const *)b)->limit_us);
}

/* Returns when enough of the user's jobs in this QoS must have ended for the job to start. */
static int64_t own_ends_us(const struct inquiry *inquiry)
{
    const struct job *job = inquiry->job;
    VEC(struct run *) runs = {0};
    struct qos_usage ended = {0}; /* wraps below 0, so that adding it subtracts */
    int64_t end_us = NEVER_US;

    TREE_EACH (own, &job->submission->user->running, struct job, in_user)
        if (own->request->qos == job->request->qos)
            VEC_PUSH(runs, own->run);
    if (runs.len)
        qsort(runs.items, runs.len, sizeof(struct run *), by_limit);
    VEC_EACH (run, runs) {
        ended.running--;
        ended.gpus -= (*run)->job->request->wanted->gpus;
        if (!limits_binding_beside(&inquiry->query, ended))
            end_us = MIN(end_us, (*run)->limit_us);
    }
    VEC_FREE(runs);
    return end_us;
}

/*
 * Names the limit that binds. Returns when it will lift: 0 if there is none, NEVER_US if unknown.
 */
static int64_t explain_limit(const struct inquiry *inquiry)
{
    struct core *core = inquiry->core;
    const struct resource_request *request = inquiry->job->request;
    const struct user *user = inquiry->query.user;
    const struct qos_usage *usage = &user->qos_usage[request->qos_index];
    const struct billing_account *account =
        billing_account(core, billing_account_name(core, inquiry->job));
    struct error rule;

    switch (limits_binding(&inquiry->query)) {
    case LIMIT_RUNNING_JOBS:
        add_line(inquiry, "QoS %s allows each user %u running job%s, and %s already has %u.",
                 request->qos->name, request->qos->max_running_per_user,
                 plural(request->qos->max_running_per_user), user->name, usage->running);
        return own_ends_us(inquiry);
    case LIMIT_GPUS:
        if (inquiry->query.yields_to) {
            add_line(inquiry,
                     "QoS %s allows each user %u GPUs. %s's job %" PRIu64
                     " needs %u of them, and must start before this one.",
                     request->qos->name, request->qos->max_gpus_per_user, user->name,
                     inquiry->query.yields_to->id, inquiry->query.yields_to->request->wanted->gpus);
            return NEVER_US;
        }
        add_line(inquiry,
                 "QoS %s allows each user %u GPU%s. %s is using %u, and this job needs %u more.",
                 request->qos->name, request->qos->max_gpus_per_user,
                 plural(request->qos->max_gpus_per_user), user->name, usage->gpus,
                 request->wanted->gpus);
        return own_ends_us(inquiry);
    case LIMIT_RULES_CHANGED:
        add_line(inquiry, "The rules or nodes have changed since it was submitted: %s.",
                 limits_allow_job(core->rules, user, request, &rule) ? request->obstacle
                                                                     : rule.text);
        return NEVER_US;
    case LIMIT_FUNDS:
        add_line(
            inquiry,
            "Account %s has %s left after the cost of its running jobs. An operator can add money "
            "with 'gpool admin credit'.",
            account->name,
            money_label(account->balance - billing_account_accruing(account, inquiry->query.now_us),
                        core->rules->currency)
                .text);
        return NEVER_US;
    default:
        return 0;
    }
}

static void count_ahead(void *context, const struct job *first, uint32_t count)
{
    struct inquiry *inquiry = context;
    struct fit_query theirs =
        fit_query_for_job(inquiry->core, (struct job *)first, inquiry->query.now_us);
    const struct candidate *shared = NULL;

    VEC_EACH (candidate, first->request->candidates)
        if (request_candidate(inquiry->job->request, candidate->gpu_type))
            shared = candidate;
    /* A job counts only if it wants the same nodes, and is not another user's that a limit stops.
     */
    if (!shared || (theirs.user != inquiry->query.user && limits_binding(&theirs)))
        return;
    if (!inquiry->ahead.len || inquiry->ahead.items[inquiry->ahead.len - 1].user != theirs.user)
        VEC_PUSH(inquiry->ahead, (struct ahead_user){theirs.user});
    inquiry->ahead.items[inquiry->ahead.len - 1].jobs += count;
    inquiry->out->jobs_ahead += count;
    if (!shared->limit_s)
        inquiry->work_ahead = -1;
    else if (inquiry->work_ahead >= 0)
        inquiry->work_ahead +=
            (double)count * (double)request_weight(first->request) * shared->limit_s * SECOND_US;
}

static int most_jobs_first(const void *a, const void *b)
{
    const struct ahead_user *x = a, *y = b;

    return x->jobs != y->jobs ? COMPARE(y->jobs, x->jobs) : COMPARE(x->user->id, y->user->id);
}

static void explain_share(const struct inquiry *inquiry)
{
    const struct rules *rules = inquiry->core->rules;
    const struct user *own = inquiry->query.user;
    double usage = 0, shares = 0;

    TREE_EACH (user, &inquiry->core->queue.users, struct user, in_queue) {
        usage += usage_at(rules, user, inquiry->query.now_us);
        shares += user->share;
    }
    usage = usage > 0 ? usage_at(rules, own, inquiry->query.now_us) / usage : 0;
    add_line(
        inquiry,
        "%s has %.1f%% of recent usage and %.1f%% of the shares, which gives a fair-share factor "
        "of %.3f (the highest goes first).",
        own->name, 100 * usage, 100 * own->share / shares,
        fair_share_factor(usage, own->share / shares));
}

/* Says which waiting jobs are ahead of it, among those that compete for the same nodes. */
static void explain_jobs_ahead(struct inquiry *inquiry)
{
    const Resources *wanted = inquiry->job->request->wanted;
    const char *resource = wanted->gpus ? "GPUs" : "nodes";
    Explanation *out = inquiry->out;
    struct buffer names = {0};

    if (!queue_each_ahead(&inquiry->core->queue, inquiry->job, count_ahead, inquiry)) {
        out->jobs_ahead_estimated = true;
        add_line(inquiry, "About %" PRIu64 " waiting jobs are ahead of it for the same %s.",
                 out->jobs_ahead, resource);
        return;
    }
    if (!inquiry->ahead.len) {
        if (wanted->gpus)
            add_line(inquiry, "It is next in line for %u %s%sGPU%s.", wanted->gpus,
                     wanted->gpu_model, *wanted->gpu_model ? " " : "", plural(wanted->gpus));
        else
            add_line(inquiry, "It is next in line for the nodes that it can use.");
        return;
    }
    qsort(inquiry->ahead.items, inquiry->ahead.len, sizeof(struct ahead_user), most_jobs_first);
    for (size_t i = 0; i < MIN(inquiry->ahead.len, MOST_NAMED); i++)
        buffer_printf(&names, "%s%" PRIu64 " from %s", i ? ", " : "", inquiry->ahead.items[i].jobs,
                      inquiry->ahead.items[i].user->name);
    add_line(inquiry, "%" PRIu64 " waiting job%s ahead of it for the same %s: %s%s.",
             out->jobs_ahead, out->jobs_ahead == 1 ? " is" : "s are", resource, buffer_text(&names),
             inquiry->ahead.len > MOST_NAMED ? ", and the rest from others" : "");
    buffer_free(&names);
}

static void explain_order(struct inquiry *inquiry)
{
    const struct job *job = inquiry->job;
    const struct policy *policy = inquiry->core->rules->policy;
    const struct user *user = inquiry->query.user;
    uint32_t running = tree_size(&user->running);

    add_line(inquiry, "The queue is ordered by %s.", policy->order);
    add_line(inquiry,
             "Its ordinal is %u, because %s has %u job%s running and %u waiting before this one.",
             queue_ordinal(job), user->name, running, plural(running),
             queue_ordinal(job) - running - 1);
    if (policy->follows_usage)
        explain_share(inquiry);
    if (job->nice)
        add_line(inquiry,
                 "Its --nice is %d. Among %s's own jobs, those with a lower --nice go first.",
                 job->nice, user->name);
    if (job->priority || queue_is_overdue(job))
        add_line(inquiry, "%s",
                 job->priority > 0 ? "An operator has moved it ahead in the queue."
                 : job->priority   ? "An operator has moved it back in the queue."
                                   : "It has waited so long that it goes ahead of all others.");
    explain_jobs_ahead(inquiry);
}

/* Explains forecasts and plans. Returns until when the job waits for a faster GPU, or 0. */
static int64_t explain_placement(const struct inquiry *inquiry)
{
    struct core *core = inquiry->core;
    const struct faster_gpu_wait *wait = faster_wait_of(core, inquiry->job);
    const struct plan *plan = plans_find(core, inquiry->job);
    int64_t now_us = inquiry->query.now_us;
    uint32_t left;

    if (inquiry->query.learned && !inquiry->query.request->wanted->n_estimates)
        VEC_EACH (each, inquiry->query.learned->models)
            add_line(inquiry, "%s's earlier jobs of this name took about %s%s%s.",
                     inquiry->query.user->name,
                     format_duration((uint64_t)((each->mean_us + SECOND_US / 2) / SECOND_US)).text,
                     *each->model ? " on " : "", each->model);
    if (wait)
        add_line(
            inquiry,
            "It could start now, but would finish much sooner on node %s. It waits for that node "
            "until %s at the latest.",
            cluster_node(&core->cluster, wait->node_id)->name,
            format_zoned_moment(wait->until_us).text);
    if (plan && plan->matrix.tasks)
        add_line(inquiry,
                 "Its batch is planned by %s, which chooses the order in which the batch's jobs "
                 "start.%s",
                 core->rules->placement->name,
                 plan->idle_in_pass == core->passes
                     ? arena_printf(
                           inquiry->arena,
                           " The plan leaves GPUs idle, because a job on them would end after the "
                           "rest of the batch (%s).",
                           format_zoned_moment(plan_end_us(core, plan, now_us, &left)).text)
                     : "");
    return wait ? wait->until_us : 0;
}

static void look_at_nodes(void *context)
{
    struct inquiry *inquiry = context;

    VEC_EACH (candidate, inquiry->job->request->candidates) {
        if (!inquiry->could_fit)
            break;

        const char *line =
            obstacles_describe(&inquiry->query, candidate, inquiry->core->cluster.sites.all.len > 1,
                               inquiry->arena, &inquiry->soonest_us);

        if (line)
            add_line(inquiry, "%s", line);
    }
    alternatives_find(inquiry->core, &inquiry->query, inquiry->arena, inquiry->out);
    if (inquiry->job->request->reach->needs_shared_files && inquiry->out->n_would_start &&
        text_starts_with(inquiry->out->would_start[0], "--site"))
        add_line(
            inquiry,
            "It was submitted without files. At another site it also needs --send PATH, unless "
            "that site can see its directory.");
}

/*
 * Estimates when the jobs ahead and the running ones will be done, as if their work were spread
 * evenly over the nodes that this job could use.
 */
static int64_t after_work_ahead_us(const struct inquiry *inquiry)
{
    bool wants_gpus = inquiry->job->request->wanted->gpus;
    double work = inquiry->work_ahead, capacity = 0;
    const struct allocation *allocation;

    VEC_EACH (candidate, inquiry->job->request->candidates) {
        TREE_EACH (group, &candidate->gpu_type->open, struct gpu_group, in_open) {
            capacity += wants_gpus ? (double)gpu_group_usable(group).milligpus
                                   : 100.0 * group->node->inventory->cpus;
            DL_FOREACH (group->node->allocations, allocation) {
                const struct run *run = allocation->run;
                double weight = wants_gpus
                                    ? (double)allocation_amount_in(allocation, group).milligpus
                                    : 100.0 * (double)allocation_amount_in(allocation, group).cpus;

                if (run->limit_us == NEVER_US)
                    capacity -= weight;
                else
                    work += weight * (double)MAX(run->limit_us - inquiry->query.now_us, 0);
            }
        }
    }
    if (inquiry->work_ahead < 0 || capacity <= 0 ||
        work / capacity > (double)(DURATION_MAX_S * SECOND_US))
        return NEVER_US;
    return inquiry->query.now_us + (int64_t)(work / capacity);
}

void why_explain(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                 Explanation *out)
{
    struct inquiry inquiry = {core,  job, fit_query_for_job(core, job, now_us),
                              arena, out, .soonest_us = NEVER_US};
    struct error misfit;

    out->lines = ARENA_ARRAY(arena, char *, MOST_LINES);
    queue_refresh(&core->queue, now_us);
    explain_phase(&inquiry);
    if (job->phase != PHASE_WAITING)
        return;

    int64_t lifts_us = explain_limit(&inquiry);

    if (preempt_is_under_way(core, job))
        add_line(&inquiry, "Preemptible jobs are being stopped for it, and have up to %s to exit.",
                 format_duration(core->rules->preempt_grace_s).text);
    explain_order(&inquiry);

    int64_t chosen_us = explain_placement(&inquiry);

    lifts_us = MAX(lifts_us, chosen_us);
    inquiry.could_fit = !other_sites_explain_misfit(core, job, now_us, &misfit);
    if (!inquiry.could_fit && lifts_us != NEVER_US)
        add_line(&inquiry, "It cannot run on the present nodes: %s.", misfit.text);
    schedule_inspect(core, job->request->origin, queue_sort_key(&core->queue, job), now_us,
                     look_at_nodes, &inquiry);

    int64_t start_us = MAX(MAX(inquiry.soonest_us, lifts_us),
                           out->jobs_ahead ? after_work_ahead_us(&inquiry) : now_us);

    if (preempt_is_under_way(core, job))
        start_us = now_us + core->rules->preempt_grace_s * SECOND_US;
    out->expected_start_us = start_us == NEVER_US ? 0 : start_us;
    VEC_FREE(inquiry.ahead);
}
