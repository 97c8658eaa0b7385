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
#include "broker/core/explain/site_limits.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/job_query.h"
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

enum {
    MOST_LINES = 33,
    MOST_NAMED = 5
};

struct ahead_user {
    const struct user *user;
    uint64_t jobs;
};

struct explainer {
    struct core *core;
    struct job *job;
    struct fit_query query;
    struct arena *arena;
    Explanation *out;
    VEC(struct ahead_user) ahead;
    double work_ahead;  /* in weight times microseconds; negative if a job ahead has no limit */
    int64_t soonest_us; /* when some node will have room for the job, and no limit stops it there */
    bool could_fit;     /* some node at the job's sites could run it */
};

PRINTF_LIKE(2) static void add_line(const struct explainer *explainer, const char *format, ...)
{
    struct error line;

    FORMAT_INTO(line.text, format);
    if (explainer->out->n_lines < MOST_LINES)
        explainer->out->lines[explainer->out->n_lines++] =
            arena_strdup(explainer->arena, line.text);
}

static void explain_dependency(const struct explainer *explainer,
                               const struct dependency *dependency)
{
    const struct tracker *tracker = dependency->tracker;
    bool never = dependency->state == DEPENDENCY_STATE_NEVER;

    if (dependency->not_before_us)
        add_line(explainer,
                 "It waits until %s, because its dependency adds a delay to another job's start.",
                 format_zoned_moment(dependency->not_before_us).text);
    else if (never && tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK)
        add_line(explainer, "It needs job %" PRIu64 " to fail, but that job has completed.",
                 tracker->job_id);
    else if (never)
        add_line(explainer, "It needs job %" PRIu64 " to complete, but that job %s.",
                 tracker->job_id,
                 core_job(explainer->core, tracker->job_id) ? "can never start"
                                                            : "ended without completing");
    else
        add_line(explainer, "It waits for job %" PRIu64 "%s.", tracker->job_id,
                 tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTER ? " to start"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON
                     ? ", which has the same name, to end"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERANY   ? " to end"
                 : tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK ? " to fail"
                                                                           : " to complete");
}

static void explain_phase(const struct explainer *explainer)
{
    const struct job *job = explainer->job;

    if (job->attempts)
        add_line(explainer,
                 "It has been requeued after %u attempt%s; 'gpool show %" PRIu64 "' says why.",
                 job->attempts, plural(job->attempts), job->id);
    if (job->phase == PHASE_HELD)
        add_line(explainer,
                 "It is held. 'gpool release %" PRIu64 "' returns it to its place in the queue.",
                 job->id);
    else if (job->phase == PHASE_THROTTLED)
        add_line(explainer,
                 "Its array lets only %u task%s run at a time, and earlier tasks go first.",
                 job->submission->throttle, plural(job->submission->throttle));
    else if (job->phase == PHASE_UNRECONCILED && explainer->core->unreconciled_nodes)
        add_line(
            explainer,
            "The broker was restored from a backup, and %u node%s yet to report whether this job "
            "ran there; see 'gpool nodes'.",
            explainer->core->unreconciled_nodes,
            explainer->core->unreconciled_nodes == 1 ? " has" : "s have");
    if (job->is_restored)
        add_line(explainer,
                 "It was restored from a backup, and is held in case it was cancelled after that "
                 "backup. 'gpool release %" PRIu64
                 "' lets it start, and 'gpool release --restored' does so for all such jobs.",
                 job->id);
    if (job_is_blocked(job))
        add_line(explainer, "It cannot start: %s.",
                 dependency_sets_cause(explainer->core, explainer->arena, job));
    else if (job->dependency_set && job->dependency_set->any_will_do)
        add_line(explainer, "It can start once any one of these waits is over:");
    for (size_t i = 0; job->dependency_set && i < job->dependency_set->dependency_count; i++)
        if (job->dependency_set->dependencies[i].state == job->dependency_set->state)
            explain_dependency(explainer, &job->dependency_set->dependencies[i]);
}

/* Names the limit or rule that stops the job at each of its sites. */
static void explain_limits(const struct explainer *explainer)
{
    struct core *core = explainer->core;
    struct resource_request *request = explainer->job->request;
    struct error causes;

    if (explainer->query.limit == LIMIT_REFUSED &&
        !admission_allows(core, explainer->query.user, request, NULL, &causes))
        add_line(explainer, "The rules or nodes have changed since it was submitted: %s.",
                 causes.text);
    VEC_EACH (site, core->cluster.sites.all) {
        const char *line = request_allows_site(request, *site)
                               ? site_limits_describe(core, explainer->job, &explainer->query,
                                                      *site, explainer->arena)
                               : NULL;

        if (line)
            add_line(explainer, "%s", line);
    }
}

/* A job is sealed to the sites that it was submitted to, so no other can be added. */
static void explain_new_lenders(const struct explainer *explainer)
{
    const struct resource_request *request = explainer->job->request;

    VEC_EACH (site, explainer->core->cluster.sites.all)
        if (site_loan(*site, request->origin) && !request_allows_site(request, *site))
            add_line(explainer,
                     "Site %s lends to site %s now, but was not among the sites that --site any "
                     "stood for when this job was submitted. To let it run there, submit it again.",
                     (*site)->name, request->origin->name);
}

static void count_ahead(void *context, const struct job *first, uint32_t count)
{
    struct explainer *explainer = context;
    struct fit_query theirs =
        fit_query_for_job(explainer->core, (struct job *)first, explainer->query.now_us);
    const struct candidate *shared = NULL;

    VEC_EACH (candidate, first->request->candidates)
        if (request_candidate(explainer->job->request, candidate->gpu_type) &&
            (theirs.user == explainer->query.user || !fit_query_limit_on(&theirs, candidate)))
            shared = candidate;
    /*
     * A job counts only if it wants the same nodes, and is not another user's that a limit stops.
     */
    if (!shared)
        return;
    if (!explainer->ahead.len ||
        explainer->ahead.items[explainer->ahead.len - 1].user != theirs.user)
        VEC_PUSH(explainer->ahead, (struct ahead_user){theirs.user});
    explainer->ahead.items[explainer->ahead.len - 1].jobs += count;
    explainer->out->jobs_ahead += count;
    if (!shared->limit_s)
        explainer->work_ahead = -1;
    else if (explainer->work_ahead >= 0)
        explainer->work_ahead +=
            (double)count * (double)request_weight(first->request) * shared->limit_s * SECOND_US;
}

static int most_jobs_first(const void *a, const void *b)
{
    const struct ahead_user *x = a, *y = b;

    return x->jobs != y->jobs ? COMPARE(y->jobs, x->jobs) : COMPARE(x->user->id, y->user->id);
}

static void explain_share(const struct explainer *explainer)
{
    const struct rules *rules = explainer->core->rules;
    const struct user *own = explainer->query.user;
    double usage = 0, shares = 0;

    TREE_EACH (user, &explainer->core->queue.users, struct user, in_queue) {
        usage += usage_at(rules, user, explainer->query.now_us);
        shares += user->share;
    }
    usage = usage > 0 ? usage_at(rules, own, explainer->query.now_us) / usage : 0;
    add_line(
        explainer,
        "%s has %.1f%% of recent usage and %.1f%% of the shares, which gives a fair-share factor "
        "of %.3f (the highest goes first).",
        fit_query_spells(&explainer->query, own->name).text, 100 * usage, 100 * own->share / shares,
        fair_share_factor(usage, own->share / shares));
}

/* Says which waiting jobs are ahead of it, among those that compete for the same nodes. */
static void explain_jobs_ahead(struct explainer *explainer)
{
    const Resources *wanted = explainer->job->request->wanted;
    const char *resource = wanted->gpus ? "GPUs" : "nodes";
    Explanation *out = explainer->out;
    struct buffer names = {0};

    if (!queue_each_ahead(&explainer->core->queue, explainer->job, count_ahead, explainer)) {
        out->jobs_ahead_estimated = true;
        add_line(explainer, "About %" PRIu64 " waiting jobs are ahead of it for the same %s.",
                 out->jobs_ahead, resource);
        return;
    }
    if (!explainer->ahead.len) {
        if (wanted->gpus)
            add_line(explainer, "It is next in line for %u %s%sGPU%s.", wanted->gpus,
                     wanted->gpu_model, *wanted->gpu_model ? " " : "", plural(wanted->gpus));
        else
            add_line(explainer, "It is next in line for the nodes that it can use.");
        return;
    }
    qsort(explainer->ahead.items, explainer->ahead.len, sizeof(struct ahead_user), most_jobs_first);
    for (size_t i = 0; i < MIN(explainer->ahead.len, MOST_NAMED); i++)
        buffer_printf(
            &names, "%s%" PRIu64 " from %s", i ? ", " : "", explainer->ahead.items[i].jobs,
            fit_query_spells(&explainer->query, explainer->ahead.items[i].user->name).text);
    add_line(explainer, "%" PRIu64 " waiting job%s ahead of it for the same %s: %s%s.",
             out->jobs_ahead, out->jobs_ahead == 1 ? " is" : "s are", resource, buffer_text(&names),
             explainer->ahead.len > MOST_NAMED ? ", and the rest from others" : "");
    buffer_free(&names);
}

static void explain_order(struct explainer *explainer)
{
    const struct job *job = explainer->job;
    const struct policy *policy = explainer->core->rules->policy;
    const struct user *user = explainer->query.user;
    uint32_t running = tree_size(&user->running);

    add_line(explainer, "The queue is ordered by %s.", policy->order);
    add_line(explainer,
             "Its ordinal is %u, because %s has %u job%s running and %u waiting before this one%s.",
             queue_ordinal(job), fit_query_spells(&explainer->query, user->name).text, running,
             plural(running), queue_own_jobs_before(job),
             queue_own_jobs_before(job) < tree_rank(&job->in_user) ? " for the same sites" : "");
    if (policy->follows_usage)
        explain_share(explainer);
    if (job->nice)
        add_line(explainer,
                 "Its --nice is %d. Among %s's own jobs, those with a lower --nice go first.",
                 job->nice, fit_query_spells(&explainer->query, user->name).text);
    if (job->priority || queue_is_overdue(job))
        add_line(explainer, "%s",
                 job->priority > 0 ? "An operator has moved it ahead in the queue."
                 : job->priority   ? "An operator has moved it back in the queue."
                                   : "It has waited so long that it goes ahead of all others.");
    explain_jobs_ahead(explainer);
}

/* Explains forecasts and plans. Returns until when the job waits for a faster GPU, or 0. */
static int64_t explain_placement(const struct explainer *explainer)
{
    struct core *core = explainer->core;
    const struct faster_gpu_wait *wait = faster_wait_of(core, explainer->job);
    const struct plan *plan = plans_find(core, explainer->job);
    int64_t now_us = explainer->query.now_us;
    uint32_t left;

    if (explainer->query.learned && !explainer->query.request->wanted->n_estimates)
        VEC_EACH (each, explainer->query.learned->models)
            add_line(explainer, "%s's earlier jobs of this name took about %s%s%s.",
                     fit_query_spells(&explainer->query, explainer->query.user->name).text,
                     format_duration((uint64_t)((each->mean_us + SECOND_US / 2) / SECOND_US)).text,
                     *each->model ? " on " : "", each->model);
    if (wait)
        add_line(
            explainer,
            "It could start now, but would finish much sooner on node %s. It waits for that node "
            "until %s at the latest.",
            fit_query_spells(&explainer->query, cluster_node(&core->cluster, wait->node_id)->name)
                .text,
            format_zoned_moment(wait->until_us).text);
    if (plan && plan->matrix.tasks)
        add_line(explainer,
                 "Its batch is planned by %s, which chooses the order in which the batch's jobs "
                 "start.%s",
                 core->rules->placement->name,
                 plan->idle_in_pass == core->passes
                     ? arena_printf(
                           explainer->arena,
                           " The plan leaves GPUs idle, because a job on them would end after the "
                           "rest of the batch (%s).",
                           format_zoned_moment(plan_end_us(core, plan, now_us, &left)).text)
                     : "");
    return wait ? wait->until_us : 0;
}

static void look_at_nodes(void *context)
{
    struct explainer *explainer = context;

    VEC_EACH (candidate, explainer->job->request->candidates) {
        if (!explainer->could_fit)
            break;

        if (explainer->query.limit != LIMIT_REFUSED &&
            fit_query_limit_on(&explainer->query, candidate) == LIMIT_REFUSED)
            continue;

        struct fit_query query = obstacles_query(&explainer->query, candidate);
        int64_t room_us = NEVER_US;
        const char *line =
            obstacles_describe(&query, candidate, explainer->core->cluster.sites.all.len > 1,
                               explainer->arena, &room_us);

        explainer->soonest_us = MIN(
            explainer->soonest_us, MAX(room_us, site_limits_lift_us(&explainer->query, candidate)));
        if (line)
            add_line(explainer, "%s", line);
    }
    alternatives_find(explainer->core, &explainer->query, explainer->arena, explainer->out);
    if (explainer->job->request->reach->needs_shared_files && explainer->out->n_would_start &&
        text_starts_with(explainer->out->would_start[0], "--site"))
        add_line(
            explainer,
            "It was submitted without files. At another site it also needs --send PATH, unless "
            "that site can see its directory.");
}

/*
 * Estimates when the jobs ahead and the running ones will be done, as if their work were spread
 * evenly over the nodes that this job could use.
 */
static int64_t after_work_ahead_us(const struct explainer *explainer)
{
    bool wants_gpus = explainer->job->request->wanted->gpus;
    double work = explainer->work_ahead, capacity = 0;
    const struct allocation *allocation;

    VEC_EACH (candidate, explainer->job->request->candidates) {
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
                    work += weight * (double)MAX(run->limit_us - explainer->query.now_us, 0);
            }
        }
    }
    if (explainer->work_ahead < 0 || capacity <= 0 ||
        work / capacity > (double)(DURATION_MAX_S * SECOND_US))
        return NEVER_US;
    return explainer->query.now_us + (int64_t)(work / capacity);
}

void why_explain(struct core *core, struct job *job, bool any_site, int64_t now_us,
                 struct arena *arena, Explanation *out)
{
    struct explainer explainer = {core,  job, fit_query_for_job(core, job, now_us),
                                  arena, out, .soonest_us = NEVER_US};
    struct error misfit;

    out->lines = ARENA_ARRAY(arena, char *, MOST_LINES);
    queue_refresh(&core->queue, now_us);
    explain_phase(&explainer);
    if (job->phase != PHASE_WAITING)
        return;

    uint32_t grace_s = job->request->origin ? job->request->origin->rules->preempt_grace_s : 0;

    explain_limits(&explainer);
    if (any_site)
        explain_new_lenders(&explainer);
    if (preempt_is_under_way(core, job))
        add_line(&explainer,
                 "Preemptible jobs are being stopped for it, and have up to %s to exit.",
                 format_duration(grace_s).text);
    explain_order(&explainer);

    int64_t chosen_us = explain_placement(&explainer);

    explainer.could_fit = !other_sites_explain_misfit(core, job, now_us, &misfit);
    if (!explainer.could_fit && explainer.query.limit != LIMIT_REFUSED)
        add_line(&explainer, "It cannot run on the present nodes: %s.", misfit.text);
    schedule_inspect(core, job->request, queue_turn(&core->queue, job), NULL, now_us, look_at_nodes,
                     &explainer);

    int64_t start_us = MAX(MAX(explainer.soonest_us, chosen_us),
                           out->jobs_ahead ? after_work_ahead_us(&explainer) : now_us);

    if (preempt_is_under_way(core, job))
        start_us = now_us + grace_s * SECOND_US;
    out->expected_start_us = start_us == NEVER_US ? 0 : start_us;
    VEC_FREE(explainer.ahead);
}
