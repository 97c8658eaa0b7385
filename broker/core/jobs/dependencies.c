#include "broker/core/jobs/dependencies.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/jobs/dependency_sets.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/job_index.h"
#include "proto/model/job_spec.h"

enum {
    UNUSED_TRACKERS_KEPT = 1024
};

static const char *describe_end(const struct core *core, struct arena *arena, uint64_t id)
{
    const struct submission *submission = core_submission_from(core, id);
    /* A job that has only just ended is not in the store yet, but its submission is still here. */
    const JobRecord *record =
        submission && submission->id <= id
            ? &(JobRecord){.state = submission->jobs[id - submission->id].final_state}
            : core->catalog.job_record(core->catalog.index, arena, id);

    return record ? arena_printf(arena, "ended as %s", job_state_name(record->state))
                  : "is no longer known";
}

const char *dependency_sets_cause(const struct core *core, struct arena *arena,
                                  const struct job *job)
{
    const struct dependency_set *set = job->dependency_set;

    return arena_printf(arena, "%s, since job %" PRIu64 " %s",
                        set->state == DEPENDENCY_STATE_NEVER
                            ? "its dependency can never be met"
                            : "it waits for a job that can never start",
                        set->cause_id, describe_end(core, arena, set->cause_id));
}

static void update_dependencies(struct core *core, struct tracker *tracker, int64_t now_us)
{
    struct dependency *dependency;

    DL_FOREACH (tracker->dependencies, dependency)
        dependency_update(core, dependency, now_us);
}

static enum dependency_state state_from_counts(const struct dependency_set *set)
{
    size_t needed = set->any_will_do ? 1 : set->dependency_count;
    size_t may_fail = set->dependency_count - needed;

    if (set->counts[DEPENDENCY_STATE_MET] >= needed)
        return DEPENDENCY_STATE_MET;
    if (set->counts[DEPENDENCY_STATE_NEVER] > may_fail)
        return DEPENDENCY_STATE_NEVER;
    return set->counts[DEPENDENCY_STATE_NEVER] + set->counts[DEPENDENCY_STATE_BLOCKED] > may_fail
               ? DEPENDENCY_STATE_BLOCKED
               : DEPENDENCY_STATE_OPEN;
}

/* Acts on the set's new state. The set is freed if its jobs are released or cancelled. */
static void apply_state(struct core *core, struct dependency_set *set, int64_t now_us)
{
    enum dependency_state state = state_from_counts(set);
    struct user *user = set->jobs->submission->user;
    bool cancels = (state == DEPENDENCY_STATE_NEVER && set->cancels_if_never) ||
                   (dependency_state_blocks(state) && set->cancels_if_blocked);

    if (state == set->state)
        return;
    user->blocked -= dependency_state_blocks(set->state) ? set->references : 0;
    set->state = state;
    user->blocked += dependency_state_blocks(state) ? set->references : 0;
    if (state != DEPENDENCY_STATE_MET && !cancels) {
        trackers_note(core, set->jobs->id, set->jobs->id + set->job_count);
        return;
    }
    for (struct job *job = set->jobs, *end = job + set->job_count; job < end; job++) {
        if (job->dependency_set && cancels) {
            job_cancel_waiting(core, job, dependency_sets_cause(core, &core->effects_arena, job),
                               now_us);
            continue;
        }
        /* Jobs that wait for this one may have been blocked along with it. */
        trackers_note(core, job->id, job->id + 1);
        dependency_set_detach(core, job);
        if (job->phase == PHASE_DEPENDENT)
            job_set_phase(core, job, PHASE_WAITING);
    }
}

static void apply_changed_states(struct core *core, int64_t now_us)
{
    for (struct dependency_set *set; (set = dependency_sets_take_changed(core));)
        apply_state(core, set, now_us);
}

void dependency_sets_add(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                         int64_t now_us)
{
    struct submission *submission = core_submission_from(core, first_id);
    struct dependency_set *set =
        xcalloc(1, sizeof(*set) + prerequisites->n_all * sizeof(struct dependency));

    *set = (struct dependency_set){.jobs = &submission->jobs[first_id - submission->id],
                                   .job_count = prerequisites->job_count,
                                   .any_will_do = prerequisites->any_will_do,
                                   .cancels_if_never = prerequisites->cancels_if_never,
                                   .cancels_if_blocked = prerequisites->cancels_if_blocked,
                                   .counts[DEPENDENCY_STATE_OPEN] = (uint32_t)prerequisites->n_all,
                                   .dependency_count = prerequisites->n_all};
    /* A job that was dispatched before a restart had met its dependencies. */
    for (struct job *job = set->jobs; job < set->jobs + set->job_count; job++) {
        if (job->phase == PHASE_ABSENT || job->serial)
            continue;
        job->dependency_set = set;
        set->references++;
        if (job->phase != PHASE_HELD)
            job_set_phase(core, job, PHASE_DEPENDENT);
    }
    if (!set->references) {
        free(set);
        return;
    }
    for (size_t i = 0; i < set->dependency_count; i++) {
        const Prerequisite *each = prerequisites->all[i];
        struct dependency *dependency = &set->dependencies[i];

        *dependency = (struct dependency){set, tracker_for(core, each, set->jobs, now_us),
                                          each->delay_s, .number = ++core->dependencies_made};
        DL_APPEND(dependency->tracker->dependencies, dependency);
        dependency_update(core, dependency, now_us);
    }
    apply_changed_states(core, now_us);
}

int64_t dependency_sets_next_us(const struct core *core)
{
    const struct dependency *first =
        TREE_ITEM(tree_first(&core->delayed_dependencies), struct dependency, in_delayed);

    return first ? first->not_before_us : NEVER_US;
}

void dependency_sets_review(struct core *core, int64_t now_us)
{
    while (dependency_sets_next_us(core) <= now_us)
        dependency_update(
            core,
            CONTAINER_OF(tree_first(&core->delayed_dependencies), struct dependency, in_delayed),
            now_us);
    /*
     * A cancelled job may decide further dependencies, so each round goes a step along the chains.
     */
    do {
        trackers_review(core, now_us, update_dependencies);
        apply_changed_states(core, now_us);
    } while (core->noted_jobs.len);
    trackers_trim(core, UNUSED_TRACKERS_KEPT);
}
