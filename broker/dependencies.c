#include "broker/dependencies.h"

#include <inttypes.h>

#include "broker/submissions.h"

/* Bounds the memory of an array whose every task has its own. */
enum {
    MOST_PREREQUISITES = 1000000
};

struct target {
    Prerequisite range;
    const JobSpec *spec; /* NULL if it has been pruned */
};

static bool resolve(struct broker *broker, const Dependency *wanted, struct target *out,
                    struct error *error)
{
    struct stored_submission known;
    uint32_t position = wanted->index;

    *out = (struct target){{PROTOBUF_C_MESSAGE_INIT(&prerequisite__descriptor), wanted->kind,
                            wanted->job_id, 1, wanted->delay_s}};
    if (wanted->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON) {
        out->range.first_id = 0;
        return true;
    }
    if (!submission_of_job(broker->store, &broker->arena, wanted->job_id, &known))
        return (!wanted->has_index &&
                store_has(broker->store, TABLE_HISTORY, key_of_id(wanted->job_id))) ||
               FAIL(error, "--dependency: there is no job %" PRIu64 "; see 'gpool queue --all'",
                    wanted->job_id);
    out->spec = submission_spec(broker->store, &broker->arena, &known, wanted->job_id);
    out->range.count = wanted->job_id == known.id ? known.record->job_count : 1;
    if (!wanted->has_index)
        return true;
    if ((out->spec->n_array && !spec_array_position(out->spec, wanted->index, &position)) ||
        position >= out->range.count)
        return FAIL(error, "--dependency: job %" PRIu64 " has no task %u", wanted->job_id,
                    wanted->index);
    out->range.first_id += position;
    out->range.count = 1;
    return true;
}

/* For aftercorr: the target's task with the same index. */
static bool correspond(const struct target *target, uint32_t index, Prerequisite *range,
                       struct error *error)
{
    uint32_t position;

    if (!target->spec || !spec_array_position(target->spec, index, &position) ||
        position >= range->count)
        return FAIL(error,
                    "--dependency: aftercorr needs job %" PRIu64 " to be an array with a task %u",
                    range->first_id, index);
    range->first_id += position;
    range->count = 1;
    return true;
}

bool dependencies_plan(struct broker *broker, const JobSpec *spec, uint32_t position,
                       planned_gates *gates, struct error *error)
{
    struct target *targets = ARENA_ARRAY(&broker->arena, struct target, spec->n_dependencies);
    uint32_t gate_count = spec->n_dependencies > 0;

    for (size_t i = 0; i < spec->n_dependencies; i++) {
        if (!resolve(broker, spec->dependencies[i], &targets[i], error))
            return false;
        if (spec->dependencies[i]->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR)
            gate_count = spec_task_count(spec);
    }
    if ((gates->len + gate_count) * spec->n_dependencies > MOST_PREREQUISITES)
        return FAIL(error, "a submission's jobs can have at most %d dependencies in all",
                    MOST_PREREQUISITES);
    for (uint32_t task = 0; task < gate_count; task++) {
        ARENA_NEW(&broker->arena, Prerequisites, gate, PREREQUISITES__INIT);

        gate->any_will_do = spec->any_dependency;
        gate->job_count = spec_task_count(spec) / gate_count;
        gate->all = ARENA_ARRAY(&broker->arena, Prerequisite *, spec->n_dependencies);
        for (size_t i = 0; i < spec->n_dependencies; i++) {
            Prerequisite *range = arena_copy(&broker->arena, &targets[i].range, sizeof(*range));

            if (range->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR && spec->n_array &&
                !correspond(&targets[i], spec_array_index(spec, task), range, error))
                return false;
            gate->all[gate->n_all++] = range;
        }
        VEC_PUSH(*gates, (struct planned_gate){position + task, gate});
    }
    return true;
}
