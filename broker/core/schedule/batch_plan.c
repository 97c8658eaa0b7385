#include "broker/core/schedule/batch_plan.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/locality.h"
#include "broker/core/model/job_index.h"
#include "broker/core/queue/queue.h"

/* These keep the making of a plan to a few milliseconds. */
enum {
    MOST_JOBS_SEEN = 4 * PLAN_MOST_TASKS,
    MOST_RESOLVED = 64,
    MOST_SKETCH_WORK = SEARCH_WORK_PER_MS,
    CELLS_PER_TASK = 16
};

struct planned_task {
    struct job *job;
    struct fit_query query;
};

struct draft {
    struct core *core;
    struct plan *plan;
    int64_t now_us;
    VEC(struct planned_task) tasks;
    bool has_more; /* tasks than these */
    struct gpu_type_use {
        const struct candidate *candidate; /* of the first task that could go there */
        const struct fit_query *query;
    } gpu_types[PLAN_MOST_SLOTS];
    size_t gpu_type_count;
    VEC(struct slot) slots;
};

struct likeness likeness_of(const struct job *job)
{
    const Resources *wanted = job->request->wanted;

    return (struct likeness){
        job->submission->id, wanted->mem_mib,    job->key,     job->request->qos_index,
        job->priority,       job->nice,          wanted->gpus, wanted->cpus,
        wanted->all_mem,     wanted->preemptible};
}

static void gather_tasks(struct draft *draft, const struct job *leader)
{
    struct core *core = draft->core;
    size_t seen = 0, resolved = 0;

    for (struct job *job = queue_first_peer(leader); job; job = queue_next_peer(job)) {
        struct likeness like = likeness_of(job);

        resolved += job->request->types_version != core->cluster.types_version;
        draft->plan->is_stale |= resolved > MOST_RESOLVED;
        draft->has_more = ++seen > MOST_JOBS_SEEN || resolved > MOST_RESOLVED ||
                          draft->tasks.len == PLAN_MOST_TASKS;
        if (draft->has_more)
            return;
        if (memcmp(&like, &draft->plan->like, sizeof(like)) == 0)
            VEC_PUSH(draft->tasks,
                     (struct planned_task){job, limits_query(core, job, draft->now_us)});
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

static bool uses_gpu_type(const struct draft *draft, const struct gpu_type *gpu_type)
{
    for (size_t i = 0; i < draft->gpu_type_count; i++)
        if (draft->gpu_types[i].candidate->gpu_type == gpu_type)
            return true;
    return false;
}

/* False if there are too many banks. */
static bool gather_gpu_types(struct draft *draft)
{
    size_t groups = 0;

    VEC_EACH (task, draft->tasks) {
        VEC_EACH (candidate, task->query.request->candidates) {
            if (!tree_size(&candidate->gpu_type->open) ||
                uses_gpu_type(draft, candidate->gpu_type) ||
                lending_denies_candidate(&task->query, candidate))
                continue;
            if ((groups += tree_size(&candidate->gpu_type->open)) > PLAN_MOST_SLOTS)
                return false;
            draft->gpu_types[draft->gpu_type_count++] =
                (struct gpu_type_use){candidate, &task->query};
        }
    }
    qsort(draft->gpu_types, draft->gpu_type_count, sizeof(struct gpu_type_use), by_preference);
    return true;
}

struct end_reason {
    int64_t end_us;
    const struct run *run;
};

static int earliest_first(const void *a, const void *b)
{
    const struct end_reason *x = a, *y = b;

    return x->end_us != y->end_us ? COMPARE(x->end_us, y->end_us)
                                  : COMPARE(x->run->job->id, y->run->job->id);
}

/* Adds a slot for each task that fits in the room, and returns what is left of it. */
static struct amount fill(struct draft *draft, const struct resource_request *request,
                          const struct gpu_group *group, struct amount room, struct slot slot)
{
    struct amount least = request_least(request, group), full = request_full(request, group);

    for (; amount_covers(room, least) && draft->slots.len <= PLAN_MOST_SLOTS;
         room = amount_minus(room, amount_least(room, full)))
        VEC_PUSH(draft->slots, slot);
    return room;
}

static void gather_slots(struct draft *draft, const struct fit_query *query,
                         const struct gpu_group *group)
{
    struct slot slot = {group->node->id, group->gpu_type, .free_us = draft->now_us,
                        .locality_us = locality_time_us(query->request, group->node),
                        .overload_percent = group->node->condition->overload_percent};
    struct amount room = fill(draft, query->request, group, fit_query_free(query, group), slot);
    VEC(struct end_reason) endings = {0};
    const struct run *run;

    DL_FOREACH (group->node->runs, run)
        VEC_PUSH(endings,
                 (struct end_reason){forecast_end_us(draft->core, run, draft->now_us), run});
    if (endings.len)
        qsort(endings.items, endings.len, sizeof(struct end_reason), earliest_first);
    VEC_EACH (end_reason, endings) {
        if (end_reason->end_us == NEVER_US)
            break;
        slot.job_id = end_reason->run->job->id;
        slot.free_us = end_reason->end_us;
        slot.slack_us = forecast_slack_us(end_reason->end_us - end_reason->run->record->started_us);
        room = fill(draft, query->request, group,
                    amount_plus(room, run_holds_in(end_reason->run, group)), slot);
    }
    VEC_FREE(endings);
}

/* With a limit on how many may run, it is better to give each the best that is free. */
static bool can_use_all_slots(const struct draft *draft, const struct job *leader)
{
    const struct qos *qos = leader->request->qos;
    size_t slots = draft->slots.len;

    return slots > 1 && slots <= PLAN_MOST_SLOTS &&
           (!leader->submission->throttle || leader->submission->throttle >= slots) &&
           (!qos->max_running_per_user || qos->max_running_per_user >= slots) &&
           (!qos->max_gpus_per_user ||
            qos->max_gpus_per_user >= slots * leader->request->wanted->gpus);
}

static bool is_over_limit(const struct fit_query *query, const struct candidate *candidate)
{
    return candidate->limit_s && query->request->wanted->n_estimates &&
           candidate->run_us > candidate->limit_s * SECOND_US + 1;
}

/* Returns whether it can run in any slot. It keeps off those where it would meet its time limit. */
static bool fill_row(const struct draft *draft, const struct fit_query *query, double *row)
{
    const struct slot *slots = draft->slots.items;
    const struct candidate *candidate = NULL;
    bool can_run = false, can_finish = false;
    int64_t run_us = 0;

    VEC_EACH (each, query->request->candidates)
        can_finish |= !is_over_limit(query, each);

    for (size_t i = 0; i < draft->slots.len; i++) {
        if (!i || slots[i].gpu_type != slots[i - 1].gpu_type) {
            candidate = request_candidate(query->request, slots[i].gpu_type);
            candidate = candidate && !lending_denies_candidate(query, candidate) &&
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

static void fill_matrix(struct draft *draft)
{
    struct plan *plan = draft->plan;
    size_t slots = draft->slots.len,
           most = MIN(draft->tasks.len, MAX(PLAN_MOST_CELLS / slots, slots));

    draft->has_more |= most < draft->tasks.len;
    plan->matrix = time_matrix_new((uint32_t)most, (uint32_t)slots);
    plan->matrix.tasks = 0;
    plan->job_ids = xcalloc(most, sizeof(uint64_t));
    plan->is_informed = true;
    for (const struct planned_task *task = draft->tasks.items; task < draft->tasks.items + most;
         task++) {
        plan->last_id = task->job->id;
        plan->is_informed &= forecast_is_informed(&task->query);
        if (fill_row(draft, &task->query, time_matrix_row(&plan->matrix, plan->matrix.tasks)))
            plan->job_ids[plan->matrix.tasks++] = task->job->id;
    }
    for (size_t i = 0; i < slots; i++)
        plan->matrix.ready[i] = (double)(draft->slots.items[i].free_us - draft->now_us) / SECOND_US;
}

/* Among equal tasks, all that a plan decides is which slots the last of them leave idle. */
static bool has_something_to_decide(const struct draft *draft)
{
    const struct time_matrix *matrix = &draft->plan->matrix;
    bool slots_differ = false;

    for (uint32_t task = 1; task < matrix->tasks; task++)
        if (memcmp(time_matrix_row(matrix, task), matrix->times,
                   matrix->machines * sizeof(double)) != 0)
            return true;
    for (uint32_t slot = 1; slot < matrix->machines; slot++)
        slots_differ |= matrix->times[slot] != matrix->times[0];
    return matrix->tasks > 1 && slots_differ && draft->plan->is_informed && !draft->has_more;
}

static void sketch(struct draft *draft)
{
    struct plan *plan = draft->plan;
    struct schedule schedule = schedule_new(&plan->matrix);

    plan->wants_search =
        placement_sketch(draft->core->rules->placement, &plan->matrix, MOST_SKETCH_WORK, &schedule);
    /* Min-min's own order gives results soonest; short tasks at the end even out failed estimates.
     */
    plan->puts_longest_first = draft->core->rules->placement->descends;
    plan->slots = draft->slots.items;
    draft->slots.items = NULL;
    plan->order = xcalloc(plan->matrix.tasks, sizeof(uint32_t));
    plan_deal(plan, NULL, schedule.machine_of, plan->matrix.tasks);
    schedule_free(&schedule);
}

uint64_t plan_make(struct core *core, struct plan *plan, struct job *job, int64_t now_us)
{
    struct draft draft = {core, plan, now_us};

    plan->like = likeness_of(job);
    plan->nodes_version = core->cluster.nodes_version;
    plan->serial = ++core->plans_made;
    gather_tasks(&draft, job);
    plan->last_id = draft.tasks.len ? draft.tasks.items[draft.tasks.len - 1].job->id : job->id;
    plan->is_informed = true;
    if (draft.tasks.len > 1 && gather_gpu_types(&draft))
        for (const struct gpu_type_use *use = draft.gpu_types;
             use < draft.gpu_types + draft.gpu_type_count; use++)
            TREE_EACH (group, &use->candidate->gpu_type->open, struct gpu_group, in_open)
                if (draft.slots.len <= PLAN_MOST_SLOTS && fit_query_can_await(use->query, group))
                    gather_slots(&draft, use->query, group);
    if (can_use_all_slots(&draft, job))
        fill_matrix(&draft);

    uint64_t cells =
        (uint64_t)plan->matrix.tasks * plan->matrix.machines + CELLS_PER_TASK * draft.tasks.len;

    /* Halfway through, the tasks that it had no room for come into view. */
    if (draft.has_more && plan->last_id > job->id)
        plan->last_id -= (plan->last_id - job->id) / 2;
    plan->last_id = MAX(plan->last_id, job->id);
    plan->has_more = draft.has_more;
    if (plan->matrix.tasks && has_something_to_decide(&draft))
        sketch(&draft);
    else
        plan_clear(plan);
    VEC_FREE(draft.tasks);
    VEC_FREE(draft.slots);
    return cells;
}

void plan_clear(struct plan *plan)
{
    time_matrix_free(&plan->matrix);
    free(plan->job_ids);
    free(plan->order);
    free(plan->slots);
    plan->job_ids = NULL;
    plan->order = NULL;
    plan->slots = NULL;
    plan->wants_search = false;
}

struct dealt {
    uint32_t slot, task;
    double rank;
};

static int by_slot_and_rank(const void *a, const void *b)
{
    const struct dealt *x = a, *y = b;

    if (x->slot != y->slot)
        return COMPARE(x->slot, y->slot);
    return x->rank != y->rank ? COMPARE(x->rank, y->rank) : COMPARE(x->task, y->task);
}

void plan_deal(struct plan *plan, const uint32_t *tasks, const uint32_t *slot_of, size_t count)
{
    struct dealt *all = xcalloc(count, sizeof(*all));
    uint32_t at = 0;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t task = tasks ? tasks[i] : i;

        all[i] = (struct dealt){slot_of[i], task,
                                time_matrix_row(&plan->matrix, task)[slot_of[i]] *
                                    (plan->puts_longest_first ? -1 : 1)};
    }
    assert(plan->slots);
    qsort(all, count, sizeof(*all), by_slot_and_rank);
    for (uint32_t slot = 0; slot < plan->matrix.machines; slot++) {
        for (plan->slots[slot].next = at; at < count && all[at].slot == slot; at++)
            plan->order[at] = all[at].task;
        plan->slots[slot].end = at;
    }
    free(all);
}

struct job *plan_task(const struct core *core, const struct plan *plan, uint32_t task)
{
    struct job *job = core_job(core, plan->job_ids[task]);

    return job && job->phase == PHASE_WAITING && job->priority == plan->like.priority ? job : NULL;
}

int64_t plan_end_us(const struct core *core, const struct plan *plan, int64_t now_us,
                    uint32_t *left)
{
    int64_t end_us = now_us;

    *left = 0;
    for (uint32_t i = 0; i < plan->matrix.machines; i++) {
        const struct slot *slot = &plan->slots[i];
        int64_t own_us = slot_free_us(core, slot, now_us);

        for (uint32_t at = slot->next; at < slot->end; at++) {
            if (!plan_task(core, plan, plan->order[at]))
                continue;
            own_us += (int64_t)(time_matrix_row(&plan->matrix, plan->order[at])[i] * SECOND_US);
            end_us = MAX(end_us, own_us);
            ++*left;
        }
    }
    return end_us;
}

bool slot_is_taken(const struct core *core, const struct slot *slot)
{
    const struct job *job = slot->job_id ? core_job(core, slot->job_id) : NULL;

    return job && job->phase == PHASE_RUNNING && (!job->run || job->run->node->id == slot->node_id);
}

int64_t slot_free_us(const struct core *core, const struct slot *slot, int64_t now_us)
{
    return slot_is_taken(core, slot) ? MAX(slot->free_us, now_us) : now_us;
}
