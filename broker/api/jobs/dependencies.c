#include "broker/api/jobs/dependencies.h"

#include <inttypes.h>

#include "broker/db/submissions.h"

/* This limits the memory of an array in which every task has its own dependencies. */
enum {
    MOST_PREREQUISITES = 1000000
};

struct target {
    Prerequisite range;
    struct array_tasks tasks; /* filled in only if a single task must be found */
};

static struct array_tasks read_tasks(struct store *store, struct arena *arena,
                                     struct planned_dependency_sets *plan,
                                     const struct stored_submission *known, uint64_t job_id)
{
    struct array_tasks *kept = &plan->arrays[job_id % KEPT_ARRAYS];

    if (kept->job_id == job_id)
        return *kept;

    const JobSpec *spec = submission_spec(store, arena, known, job_id);
    uint32_t *positions = ARENA_ARRAY(arena, uint32_t, spec->n_array + 1);

    for (size_t i = 0; i < spec->n_array; i++)
        positions[i + 1] = positions[i] + spec->array[i]->count;
    return *kept = (struct array_tasks){job_id, spec->array, spec->n_array, positions};
}

/* Like spec_array_position, but by bisection, since it is called for every task of an array. */
static bool find_task(const struct array_tasks *tasks, uint32_t index, uint32_t *position)
{
    size_t low = 0;

    if (!tasks->range_count)
        return false;
    for (size_t high = tasks->range_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        *(tasks->ranges[middle]->first <= index ? &low : &high) = middle;
    }

    bool is_found = spec_array_position(&(JobSpec){.array = &tasks->ranges[low], .n_array = 1},
                                        index, position);

    *position += tasks->positions[low];
    return is_found;
}

static bool resolve(struct store *store, struct arena *arena, struct planned_dependency_sets *plan,
                    const Dependency *wanted, struct target *out, struct error *error)
{
    struct stored_submission known;
    uint32_t position = wanted->index;

    *out = (struct target){{PROTOBUF_C_MESSAGE_INIT(&prerequisite__descriptor), wanted->kind,
                            wanted->job_id, 1, wanted->delay_s}};
    if (wanted->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON) {
        out->range.first_id = 0;
        return true;
    }
    if (!submission_of_job(store, arena, wanted->job_id, &known))
        return (!wanted->has_index && store_has(store, TABLE_HISTORY, key_of_id(wanted->job_id))) ||
               FAIL(error, "--dependency: there is no job %" PRIu64 "; see 'gpool queue --all'",
                    wanted->job_id);
    out->range.count = wanted->job_id == known.id ? known.record->job_count : 1;
    if (wanted->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR)
        out->tasks = read_tasks(store, arena, plan, &known, wanted->job_id);
    if (!wanted->has_index)
        return true;
    out->tasks = read_tasks(store, arena, plan, &known, wanted->job_id);
    if ((out->tasks.range_count && !find_task(&out->tasks, wanted->index, &position)) ||
        position >= out->range.count)
        return FAIL(error, "--dependency: job %" PRIu64 " has no task %u", wanted->job_id,
                    wanted->index);
    out->range.first_id += position;
    out->range.count = 1;
    return true;
}

/* For aftercorr, narrows `range` to the target's task that has this index. */
static bool correspond(const struct target *target, uint32_t index, Prerequisite *range,
                       struct error *error)
{
    uint32_t position;

    if (!find_task(&target->tasks, index, &position) || position >= range->count)
        return FAIL(error,
                    "--dependency: aftercorr needs job %" PRIu64 " to be an array with a task %u",
                    range->first_id, index);
    range->first_id += position;
    range->count = 1;
    return true;
}

static bool has_kind(const JobSpec *spec, DependencyKind kind)
{
    for (size_t i = 0; i < spec->n_dependencies; i++)
        if (spec->dependencies[i]->kind == kind)
            return true;
    return false;
}

/*
 * Consecutive lines of a batch that have the same dependencies share one set. Returns whether this
 * spec was added to the last set.
 */
static bool share_last_set(struct arena *arena, const JobSpec *spec, uint32_t position,
                           struct planned_dependency_sets *plan)
{
    struct planned_dependency_set *last =
        plan->all.len ? &plan->all.items[plan->all.len - 1] : NULL;
    JobSpec wanted = JOB_SPEC__INIT;
    blob before = plan->last_wanted;

    wanted.dependencies = spec->dependencies;
    wanted.n_dependencies = spec->n_dependencies;
    wanted.any_dependency = spec->any_dependency;
    wanted.kill_on_invalid_dep = spec->kill_on_invalid_dep;
    wanted.streamed = spec->streamed;
    plan->last_wanted = codec_pack(arena, &wanted);
    if (!last || last->position + last->prerequisites->job_count != position ||
        !blob_equal(before, plan->last_wanted) ||
        has_kind(spec, DEPENDENCY_KIND__DEPENDENCY_SINGLETON))
        return false;
    last->prerequisites->job_count++;
    return true;
}

/*
 * `index` is that of the one task that the set is for, or NULL if it is for all of the spec's jobs.
 */
static Prerequisites *make_dependency_set(struct arena *arena, const JobSpec *spec,
                                          const struct target *targets, const uint32_t *index,
                                          struct error *error)
{
    ARENA_NEW(arena, Prerequisites, dependency_set, PREREQUISITES__INIT);

    dependency_set->any_will_do = spec->any_dependency;
    dependency_set->cancels_if_never = spec->kill_on_invalid_dep;
    /* `gpool run` would otherwise wait in vain, or leave its job behind. */
    dependency_set->cancels_if_blocked = spec->streamed;
    dependency_set->job_count = index ? 1 : spec_task_count(spec);
    dependency_set->all = ARENA_ARRAY(arena, Prerequisite *, spec->n_dependencies);
    for (size_t i = 0; i < spec->n_dependencies; i++) {
        Prerequisite *range = arena_copy(arena, &targets[i].range, sizeof(*range));

        if (range->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR && index &&
            !correspond(&targets[i], *index, range, error))
            return NULL;
        dependency_set->all[dependency_set->n_all++] = range;
    }
    return dependency_set;
}

static bool add_dependency_set(struct planned_dependency_sets *plan, uint32_t position,
                               Prerequisites *dependency_set)
{
    if (dependency_set)
        VEC_PUSH(plan->all, (struct planned_dependency_set){position, dependency_set});
    return dependency_set != NULL;
}

bool dependencies_plan(struct broker *broker, const JobSpec *spec, uint32_t position,
                       struct planned_dependency_sets *plan, struct error *error)
{
    if (!spec->n_dependencies || share_last_set(&broker->arena, spec, position, plan))
        return true;

    struct target *targets = ARENA_ARRAY(&broker->arena, struct target, spec->n_dependencies);
    bool is_by_task = spec->n_array && has_kind(spec, DEPENDENCY_KIND__DEPENDENCY_AFTERCORR);

    plan->prerequisite_count += (is_by_task ? spec_task_count(spec) : 1) * spec->n_dependencies;
    if (plan->prerequisite_count > MOST_PREREQUISITES)
        return FAIL(error, "a submission's jobs can have at most %d dependencies in all",
                    MOST_PREREQUISITES);
    for (size_t i = 0; i < spec->n_dependencies; i++)
        if (!resolve(broker->store, &broker->arena, plan, spec->dependencies[i], &targets[i],
                     error))
            return false;
    if (!is_by_task)
        return add_dependency_set(plan, position,
                                  make_dependency_set(&broker->arena, spec, targets, NULL, error));
    for (size_t i = 0; i < spec->n_array; i++) {
        for (uint32_t step = 0; step < spec->array[i]->count; step++) {
            uint32_t index = spec->array[i]->first + step * spec->array[i]->step;

            if (!add_dependency_set(
                    plan, position++,
                    make_dependency_set(&broker->arena, spec, targets, &index, error)))
                return false;
        }
    }
    return true;
}
