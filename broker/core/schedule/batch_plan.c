#include "broker/core/schedule/batch_plan.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/locality.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/queue/queue.h"
#include "proto/model/cost.h"

/* These limits keep the time to make a plan within a few milliseconds. */
enum {
    MOST_JOBS_SEEN = 4 * PLAN_MOST_TASKS,
    MOST_RESOLVED = 64,
    MOST_QUICK_WORK = SEARCH_WORK_PER_MS,
    CELLS_PER_TASK = 16
};

struct planned_task {
    struct job *job;
    struct fit_query query;
};

struct plan_builder {
    struct core *core;
    struct plan *plan;
    int64_t now_us;
    VEC(struct planned_task) tasks;
    bool has_more; /* the batch has more tasks than these */
    struct gpu_type_use {
        const struct candidate *candidate; /* of the first task that could go there */
        const struct fit_query *query;
    } gpu_types[PLAN_MOST_SLOTS];
    size_t gpu_type_count;
    VEC(struct slot) slots;
};

struct task_traits task_traits_of(const struct job *job)
{
    const Resources *wanted = job->request->wanted;
    unsigned qos_hash = 0;

    if (*wanted->qos)
        HASH_VALUE(wanted->qos, (unsigned)strlen(wanted->qos), qos_hash);
    return (struct task_traits){job->submission->id, wanted->mem_mib,    job->key,     qos_hash,
                                job->priority,       job->nice,          wanted->gpus, wanted->cpus,
                                wanted->all_mem,     wanted->preemptible};
}

static void gather_tasks(struct plan_builder *builder, const struct job *leader)
{
    struct core *core = builder->core;
    size_t seen = 0, resolved = 0;

    for (struct job *job = queue_first_peer(leader); job; job = queue_next_peer(job)) {
        struct task_traits traits = task_traits_of(job);

        resolved += job->request->types_version != core->cluster.types_version;
        builder->plan->is_stale |= resolved > MOST_RESOLVED;
        builder->has_more = ++seen > MOST_JOBS_SEEN || resolved > MOST_RESOLVED ||
                            builder->tasks.len == PLAN_MOST_TASKS;
        if (builder->has_more)
            return;
        if (memcmp(&traits, &builder->plan->traits, sizeof(traits)) == 0)
            VEC_PUSH(builder->tasks,
                     (struct planned_task){job, fit_query_for_job(core, job, builder->now_us)});
    }
}

static int by_preference(const void *a, const void *b)
{
    const struct gpu_type_use *x = a, *y = b;
    uint64_t first = candidate_rank(x->query->request, x->candidate),
             second = candidate_rank(y->query->request, y->candidate);

    return first != second
               ? COMPARE(first, second)
               : COMPARE(x->candidate->gpu_type->number, y->candidate->gpu_type->number);
}

static bool uses_gpu_type(const struct plan_builder *builder, const struct gpu_type *gpu_type)
{
    for (size_t i = 0; i < builder->gpu_type_count; i++)
        if (builder->gpu_types[i].candidate->gpu_type == gpu_type)
            return true;
    return false;
}

/* Returns false if the tasks could use more groups than a plan has slots. */
static bool gather_gpu_types(struct plan_builder *builder)
{
    size_t groups = 0;

    VEC_EACH (task, builder->tasks) {
        VEC_EACH (candidate, task->query.request->candidates) {
            if (!tree_size(&candidate->gpu_type->open) ||
                uses_gpu_type(builder, candidate->gpu_type) ||
                node_filter_denies_all(&task->query, candidate))
                continue;
            if ((groups += tree_size(&candidate->gpu_type->open)) > PLAN_MOST_SLOTS)
                return false;
            builder->gpu_types[builder->gpu_type_count++] =
                (struct gpu_type_use){candidate, &task->query};
        }
    }
    qsort(builder->gpu_types, builder->gpu_type_count, sizeof(struct gpu_type_use), by_preference);
    return true;
}

struct run_end {
    int64_t end_us;
    const struct allocation *allocation;
};

static int earliest_first(const void *a, const void *b)
{
    const struct run_end *x = a, *y = b;

    return x->end_us != y->end_us
               ? COMPARE(x->end_us, y->end_us)
               : COMPARE(x->allocation->run->job->id, y->allocation->run->job->id);
}

/* Adds a slot for each task that fits in the room, and returns what is left of it. */
static struct amount fill(struct plan_builder *builder, const struct resource_request *request,
                          const struct gpu_group *group, struct amount room, struct slot slot)
{
    struct amount least = request_least(request, group), full = request_full(request, group);

    for (; amount_covers(room, least) && builder->slots.len <= PLAN_MOST_SLOTS;
         room = amount_minus(room, amount_least(room, full)))
        VEC_PUSH(builder->slots, slot);
    return room;
}

static void gather_slots(struct plan_builder *builder, const struct fit_query *query,
                         const struct gpu_group *group)
{
    struct slot slot = {group->node->id, group->gpu_type, .free_us = builder->now_us,
                        .locality_us = locality_time_us(query->request, group->node),
                        .overload_percent = group->node->condition->overload_percent};
    struct amount room = fill(builder, query->request, group, fit_free_amount(query, group), slot);
    VEC(struct run_end) ends = {0};
    const struct allocation *allocation;

    DL_FOREACH (group->node->allocations, allocation)
        VEC_PUSH(ends,
                 (struct run_end){forecast_end_us(builder->core, allocation->run, builder->now_us),
                                  allocation});
    if (ends.len)
        qsort(ends.items, ends.len, sizeof(struct run_end), earliest_first);
    VEC_EACH (end, ends) {
        const struct run *run = end->allocation->run;

        if (end->end_us == NEVER_US)
            break;
        slot.job_id = run->job->id;
        slot.free_us = end->end_us;
        slot.slack_us = forecast_slack_us(attempt_elapsed_us(run->record, end->end_us));
        room = fill(builder, query->request, group,
                    amount_plus(room, allocation_amount_in(end->allocation, group)), slot);
    }
    VEC_FREE(ends);
}

static bool qos_allows_all_slots(const struct plan_builder *builder,
                                 const struct candidate *candidate)
{
    const struct qos *qos = candidate_qos(candidate);
    size_t slots = 0;

    VEC_EACH (slot, builder->slots)
        slots += slot->gpu_type->site == candidate->gpu_type->site;
    return (!qos_most_running(qos) || qos_most_running(qos) >= slots) &&
           (!qos->max_gpus_per_user ||
            qos->max_gpus_per_user >= slots * builder->plan->traits.gpus);
}

/*
 * Whether a plan can pay off. If a throttle or a QoS lets fewer tasks run than there are slots, it
 * is better to give each task the best GPU that is free.
 */
static bool can_use_all_slots(const struct plan_builder *builder, const struct job *leader)
{
    size_t slots = builder->slots.len;

    for (size_t i = 0; i < builder->gpu_type_count; i++)
        if (!qos_allows_all_slots(builder, builder->gpu_types[i].candidate))
            return false;
    return slots > 1 && slots <= PLAN_MOST_SLOTS &&
           (!leader->submission->throttle || leader->submission->throttle >= slots);
}

static bool is_over_limit(const struct fit_query *query, const struct candidate *candidate)
{
    return candidate->limit_s && query->request->wanted->n_estimates &&
           candidate->run_us > candidate->limit_s * SECOND_US + 1;
}

/*
 * Fills in the task's time in each slot, and returns whether it can run in any. Slots where it
 * would exceed its time limit are ruled out, unless it would do so everywhere.
 */
static bool fill_row(const struct plan_builder *builder, const struct fit_query *query, double *row)
{
    const struct slot *slots = builder->slots.items;
    const struct candidate *candidate = NULL;
    bool can_run = false, can_finish = false;
    int64_t run_us = 0;

    VEC_EACH (each, query->request->candidates)
        can_finish |= !is_over_limit(query, each);

    for (size_t i = 0; i < builder->slots.len; i++) {
        if (!i || slots[i].gpu_type != slots[i - 1].gpu_type) {
            candidate = request_candidate(query->request, slots[i].gpu_type);
            candidate = candidate && !node_filter_denies_all(query, candidate) &&
                                !(can_finish && is_over_limit(query, candidate))
                            ? candidate
                            : NULL;
            run_us = candidate ? forecast_run_us(query, candidate) : 0;
        }
        int64_t span_us = run_us + run_us / 100 * slots[i].overload_percent + slots[i].locality_us;

        row[i] = candidate ? (double)span_us / SECOND_US : INFINITY;
        can_run |= candidate != NULL;
    }
    return can_run;
}

static void fill_matrix(struct plan_builder *builder)
{
    struct plan *plan = builder->plan;
    size_t slots = builder->slots.len,
           most = MIN(builder->tasks.len, MAX(PLAN_MOST_CELLS / slots, slots));

    builder->has_more |= most < builder->tasks.len;
    plan->matrix = time_matrix_new((uint32_t)most, (uint32_t)slots);
    plan->matrix.tasks = 0;
    plan->job_ids = xcalloc(most, sizeof(uint64_t));
    plan->is_informed = true;
    for (const struct planned_task *task = builder->tasks.items; task < builder->tasks.items + most;
         task++) {
        plan->last_id = task->job->id;
        plan->is_informed &= forecast_is_informed(&task->query);
        if (fill_row(builder, &task->query, time_matrix_row(&plan->matrix, plan->matrix.tasks)))
            plan->job_ids[plan->matrix.tasks++] = task->job->id;
    }
    for (size_t i = 0; i < slots; i++)
        plan->matrix.ready[i] =
            (double)(builder->slots.items[i].free_us - builder->now_us) / SECOND_US;
}

/* If the tasks are equal, a plan decides only which slots the last of them leave idle. */
static bool has_something_to_decide(const struct plan_builder *builder)
{
    const struct time_matrix *matrix = &builder->plan->matrix;
    bool slots_differ = false;

    for (uint32_t task = 1; task < matrix->tasks; task++)
        if (memcmp(time_matrix_row(matrix, task), matrix->times,
                   matrix->machines * sizeof(double)) != 0)
            return true;
    for (uint32_t slot = 1; slot < matrix->machines; slot++)
        slots_differ |= matrix->times[slot] != matrix->times[0];
    return matrix->tasks > 1 && slots_differ && builder->plan->is_informed && !builder->has_more;
}

static void make_first_schedule(struct plan_builder *builder)
{
    struct plan *plan = builder->plan;
    struct schedule schedule = schedule_new(&plan->matrix);

    plan->wants_search = placement_solve_quickly(builder->core->rules->placement, &plan->matrix,
                                                 MOST_QUICK_WORK, &schedule);
    /* Shortest first gives results soonest, while longest first evens out wrong estimates. */
    plan->puts_longest_first = builder->core->rules->placement->descends;
    plan->slots = builder->slots.items;
    builder->slots.items = NULL;
    plan->order = xcalloc(plan->matrix.tasks, sizeof(uint32_t));
    plan_assign(plan, NULL, schedule.machine_of, plan->matrix.tasks);
    schedule_free(&schedule);
}

uint64_t plan_make(struct core *core, struct plan *plan, struct job *job, int64_t now_us)
{
    struct plan_builder builder = {core, plan, now_us};

    plan->traits = task_traits_of(job);
    plan->nodes_version = core->cluster.nodes_version;
    plan->serial = ++core->plans_made;
    gather_tasks(&builder, job);
    plan->last_id =
        builder.tasks.len ? builder.tasks.items[builder.tasks.len - 1].job->id : job->id;
    plan->is_informed = true;
    if (builder.tasks.len > 1 && gather_gpu_types(&builder))
        for (const struct gpu_type_use *use = builder.gpu_types;
             use < builder.gpu_types + builder.gpu_type_count; use++)
            TREE_EACH (group, &use->candidate->gpu_type->open, struct gpu_group, in_open)
                if (builder.slots.len <= PLAN_MOST_SLOTS && fit_can_wait_for(use->query, group))
                    gather_slots(&builder, use->query, group);
    if (can_use_all_slots(&builder, job))
        fill_matrix(&builder);

    uint64_t cells =
        (uint64_t)plan->matrix.tasks * plan->matrix.machines + CELLS_PER_TASK * builder.tasks.len;

    /* Plan again halfway through, to take in the tasks that did not fit in this plan. */
    if (builder.has_more && plan->last_id > job->id)
        plan->last_id -= (plan->last_id - job->id) / 2;
    plan->last_id = MAX(plan->last_id, job->id);
    plan->has_more = builder.has_more;
    if (plan->matrix.tasks && has_something_to_decide(&builder))
        make_first_schedule(&builder);
    else
        plan_clear(plan);
    VEC_FREE(builder.tasks);
    VEC_FREE(builder.slots);
    return cells;
}
