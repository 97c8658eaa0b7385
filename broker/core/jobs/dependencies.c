#include "broker/core/jobs/dependencies.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/job_index.h"
#include "proto/model/job_spec.h"

enum {
    UNUSED_TRACKERS_KEPT = 1024
};

static const char *ending_of(const struct core *core, struct arena *arena, uint64_t id)
{
    const struct submission *submission = core_submission_from(core, id);
    /* An end that has only just come is not saved yet. */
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
    const struct dependency_set *dependency_set = job->dependency_set;

    return arena_printf(arena, "%s, since job %" PRIu64 " %s",
                        dependency_set->verdict == DEPENDENCY_STATE_NEVER
                            ? "its dependency can never be met"
                            : "it waits for a job that can never start",
                        dependency_set->cause_id, ending_of(core, arena, dependency_set->cause_id));
}

static int watches_by_time(const struct tree_node *a, const struct tree_node *b)
{
    const struct dependency *x = CONTAINER_OF(a, struct dependency, in_timed),
                            *y = CONTAINER_OF(b, struct dependency, in_timed);

    return x->not_before_us != y->not_before_us ? COMPARE(x->not_before_us, y->not_before_us)
                                                : COMPARE(x->number, y->number);
}

/* Its gate is judged later, since that can free the gate and the trackers that are being walked. */
static void update_watch(struct core *core, struct dependency *watch, int64_t now_us)
{
    const struct tracker *tracker = watch->tracker;
    int64_t not_before_us = tracker->last_start_us + watch->delay_s * SECOND_US;
    bool is_timed =
        tracker->verdict == DEPENDENCY_STATE_MET && watch->delay_s && not_before_us > now_us;
    struct dependency_set *dependency_set = watch->dependency_set;

    tree_remove(&core->timed_watches, &watch->in_timed);
    watch->not_before_us = is_timed ? not_before_us : 0;
    if (is_timed)
        tree_insert(&core->timed_watches, &watch->in_timed, watches_by_time);
    dependency_set->counts[watch->verdict]--;
    watch->verdict = is_timed ? DEPENDENCY_STATE_OPEN : tracker->verdict;
    dependency_set->counts[watch->verdict]++;
    if (watch->verdict == DEPENDENCY_STATE_NEVER ||
        (watch->verdict == DEPENDENCY_STATE_BLOCKED &&
         !dependency_set->counts[DEPENDENCY_STATE_NEVER]))
        dependency_set->cause_id = tracker->cause_id;
    if (!dependency_set->prev)
        DL_APPEND(core->dependency_sets_to_judge, dependency_set);
}

static void update_watches(struct core *core, struct tracker *tracker, int64_t now_us)
{
    struct dependency *watch;

    DL_FOREACH (tracker->watches, watch)
        update_watch(core, watch, now_us);
}

static void take_off_list(struct core *core, struct dependency_set *dependency_set)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the list's invariant */
    DL_DELETE(core->dependency_sets_to_judge, dependency_set);
    dependency_set->prev = dependency_set->next = NULL;
}

void dependency_set_detach(struct core *core, struct job *job)
{
    struct dependency_set *dependency_set = job->dependency_set;

    job->submission->user->blocked -= job_is_blocked(job);
    job->dependency_set = NULL;
    if (!dependency_set || --dependency_set->holders)
        return;
    for (struct dependency *watch = dependency_set->watches;
         watch < dependency_set->watches + dependency_set->watch_count; watch++) {
        tree_remove(&core->timed_watches, &watch->in_timed);
        DL_DELETE(watch->tracker->watches, watch);
        if (!watch->tracker->watches)
            tracker_release(core, watch->tracker);
    }
    if (dependency_set->prev)
        take_off_list(core, dependency_set);
    free(dependency_set);
}

static enum dependency_state verdict_of(const struct dependency_set *dependency_set)
{
    size_t needed = dependency_set->any_will_do ? 1 : dependency_set->watch_count;
    size_t may_fail = dependency_set->watch_count - needed;

    if (dependency_set->counts[DEPENDENCY_STATE_MET] >= needed)
        return DEPENDENCY_STATE_MET;
    if (dependency_set->counts[DEPENDENCY_STATE_NEVER] > may_fail)
        return DEPENDENCY_STATE_NEVER;
    return dependency_set->counts[DEPENDENCY_STATE_NEVER] +
                       dependency_set->counts[DEPENDENCY_STATE_BLOCKED] >
                   may_fail
               ? DEPENDENCY_STATE_BLOCKED
               : DEPENDENCY_STATE_OPEN;
}

/* The gate is gone afterwards if it has opened, or its jobs have been cancelled. */
static void judge(struct core *core, struct dependency_set *dependency_set, int64_t now_us)
{
    enum dependency_state verdict = verdict_of(dependency_set);
    struct user *user = dependency_set->jobs->submission->user;
    bool cancels = (verdict == DEPENDENCY_STATE_NEVER && dependency_set->cancels_if_never) ||
                   (dependency_state_blocks(verdict) && dependency_set->cancels_if_blocked);

    if (verdict == dependency_set->verdict)
        return;
    user->blocked -= dependency_state_blocks(dependency_set->verdict) ? dependency_set->holders : 0;
    dependency_set->verdict = verdict;
    user->blocked += dependency_state_blocks(verdict) ? dependency_set->holders : 0;
    if (verdict != DEPENDENCY_STATE_MET && !cancels) {
        trackers_note(core, dependency_set->jobs->id,
                      dependency_set->jobs->id + dependency_set->job_count);
        return;
    }
    for (struct job *job = dependency_set->jobs, *end = job + dependency_set->job_count; job < end;
         job++) {
        if (job->dependency_set && cancels) {
            job_cancel_waiting(core, job, dependency_sets_cause(core, &core->effects_arena, job),
                               now_us);
            continue;
        }
        /* Those that waited for this job may have been blocked with it. */
        trackers_note(core, job->id, job->id + 1);
        dependency_set_detach(core, job);
        if (job->phase == PHASE_DEPENDENT)
            job_set_phase(core, job, PHASE_WAITING);
    }
}

static void judge_all(struct core *core, int64_t now_us)
{
    for (struct dependency_set *dependency_set;
         (dependency_set = core->dependency_sets_to_judge);) {
        take_off_list(core, dependency_set);
        judge(core, dependency_set, now_us);
    }
}

void dependency_sets_add(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                         int64_t now_us)
{
    struct submission *submission = core_submission_from(core, first_id);
    struct dependency_set *dependency_set =
        xcalloc(1, sizeof(*dependency_set) + prerequisites->n_all * sizeof(struct dependency));

    *dependency_set =
        (struct dependency_set){.jobs = &submission->jobs[first_id - submission->id],
                                .job_count = prerequisites->job_count,
                                .any_will_do = prerequisites->any_will_do,
                                .cancels_if_never = prerequisites->cancels_if_never,
                                .cancels_if_blocked = prerequisites->cancels_if_blocked,
                                .counts[DEPENDENCY_STATE_OPEN] = (uint32_t)prerequisites->n_all,
                                .watch_count = prerequisites->n_all};
    /* One that has been dispatched has passed. */
    for (struct job *job = dependency_set->jobs;
         job < dependency_set->jobs + dependency_set->job_count; job++) {
        if (job->phase == PHASE_ABSENT || job->serial)
            continue;
        job->dependency_set = dependency_set;
        dependency_set->holders++;
        if (job->phase != PHASE_HELD)
            job_set_phase(core, job, PHASE_DEPENDENT);
    }
    if (!dependency_set->holders) {
        free(dependency_set);
        return;
    }
    for (size_t i = 0; i < dependency_set->watch_count; i++) {
        const Prerequisite *each = prerequisites->all[i];
        struct dependency *watch = &dependency_set->watches[i];

        *watch = (struct dependency){dependency_set,
                                     tracker_for(core, each, dependency_set->jobs, now_us),
                                     each->delay_s, .number = ++core->watches_made};
        DL_APPEND(watch->tracker->watches, watch);
        update_watch(core, watch, now_us);
    }
    judge_all(core, now_us);
}

int64_t dependency_sets_next_us(const struct core *core)
{
    const struct dependency *first =
        TREE_ITEM(tree_first(&core->timed_watches), struct dependency, in_timed);

    return first ? first->not_before_us : NEVER_US;
}

void dependency_sets_review(struct core *core, int64_t now_us)
{
    while (dependency_sets_next_us(core) <= now_us)
        update_watch(core,
                     CONTAINER_OF(tree_first(&core->timed_watches), struct dependency, in_timed),
                     now_us);
    /* Each round goes one step further along the chains. */
    do {
        trackers_review(core, now_us, update_watches);
        judge_all(core, now_us);
    } while (core->noted_jobs.len);
    trackers_trim(core, UNUSED_TRACKERS_KEPT);
}
