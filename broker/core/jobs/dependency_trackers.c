#include "broker/core/jobs/dependency_trackers.h"

#include <utlist.h>

#include "broker/core/jobs/name_index.h"
#include "broker/core/model/job_index.h"

struct progress {
    bool started, ended, completed;
    int64_t started_us;
};

static int order_by_range(const struct tree_node *a, const struct tree_node *b)
{
    const struct tracker *x = CONTAINER_OF(a, struct tracker, by_range),
                         *y = CONTAINER_OF(b, struct tracker, by_range);

    if (x->first_id != y->first_id)
        return COMPARE(x->first_id, y->first_id);
    if (x->end_id != y->end_id)
        return COMPARE(x->end_id, y->end_id);
    return x->kind != y->kind ? COMPARE(x->kind, y->kind)
                              : COMPARE(x->needs_start_times, y->needs_start_times);
}

static int order_by_job(const struct tree_node *a, const struct tree_node *b)
{
    const struct tracker *x = CONTAINER_OF(a, struct tracker, by_job),
                         *y = CONTAINER_OF(b, struct tracker, by_job);

    return x->job_id != y->job_id ? COMPARE(x->job_id, y->job_id) : COMPARE(x->number, y->number);
}

/* Returns the first tracker at or after this place in core->trackers_by_job, or NULL. */
static struct tracker *tracker_from(const struct core *core, uint64_t job_id, uint64_t number)
{
    struct tracker probe = {.job_id = job_id, .number = number};

    return TREE_ITEM(tree_seek(&core->trackers_by_job, &probe.by_job, order_by_job), struct tracker,
                     by_job);
}

/* A job that is not known at all counts as having failed. */
static struct progress progress_of(const struct core *core, uint64_t id, bool needs_start,
                                   int64_t now_us)
{
    const struct submission *submission = core_submission_from(core, id);
    const struct job *job =
        submission && submission->id <= id ? &submission->jobs[id - submission->id] : NULL;
    struct progress progress = {true, true, job && job->final_state == JOB_STATE__COMPLETED,
                                now_us};
    struct arena arena = {0};

    if (job && job->phase != PHASE_ABSENT)
        return (struct progress){job->attempts > 0,
                                 .started_us = job->run ? job->run->record->started_us : now_us};
    /* A job that has only just ended is not in the store yet, but its submission is still here. */
    if (job && !needs_start)
        return progress;

    const JobRecord *record = core->catalog.job_record(core->catalog.index, &arena, id);

    if (record && (record->started_us || record->ended_us))
        progress.started_us = record->started_us ? record->started_us : record->ended_us;
    progress.completed |= record && record->state == JOB_STATE__COMPLETED;
    arena_free(&arena);
    return progress;
}

static enum dependency_state fail_for_good(struct tracker *tracker, uint64_t job_id)
{
    tracker->job_id = tracker->cause_id = job_id;
    return DEPENDENCY_STATE_NEVER;
}

/* Returns the state of a tracker that awaits an unfinished job. */
static enum dependency_state await_job(const struct core *core, struct tracker *tracker,
                                       bool needs_success)
{
    const struct job *job = core_job(core, tracker->job_id);
    uint32_t failure = job->submission->first_failure;
    uint64_t failed_id = failure ? job->submission->id + failure - 1 : 0;

    if (needs_success && failed_id > tracker->job_id && failed_id < tracker->end_id)
        return fail_for_good(tracker, failed_id);
    if (!job_is_blocked(job))
        return DEPENDENCY_STATE_OPEN;
    tracker->cause_id = job->dependency_set->cause_id;
    return needs_success ? job->dependency_set->state : DEPENDENCY_STATE_BLOCKED;
}

static enum dependency_state advance(struct core *core, struct tracker *tracker, int64_t now_us)
{
    bool is_after = tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTER;
    bool needs_success = tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTEROK ||
                         tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR;

    if (tracker->singleton) {
        tracker->job_id = name_index_previous(core, tracker->singleton);
        return tracker->job_id ? await_job(core, tracker, false) : DEPENDENCY_STATE_MET;
    }
    for (; tracker->job_id < tracker->end_id; tracker->job_id++) {
        struct progress progress =
            progress_of(core, tracker->job_id, tracker->needs_start_times, now_us);

        if (!(is_after ? progress.started : progress.ended))
            return await_job(core, tracker, needs_success);
        if (needs_success && !progress.completed)
            return fail_for_good(tracker, tracker->job_id);
        tracker->saw_failure |= !progress.completed;
        tracker->last_start_us = MAX(tracker->last_start_us, progress.started_us);
    }
    if (tracker->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK && !tracker->saw_failure)
        return fail_for_good(tracker, tracker->end_id - 1);
    return DEPENDENCY_STATE_MET;
}

static void update_tracker(struct core *core, struct tracker *tracker, int64_t now_us)
{
    tree_remove(&core->trackers_by_job, &tracker->by_job);
    tracker->state = advance(core, tracker, now_us);
    if (tracker->state == DEPENDENCY_STATE_OPEN || tracker->state == DEPENDENCY_STATE_BLOCKED)
        tree_insert(&core->trackers_by_job, &tracker->by_job, order_by_job);
}

static void take_from_unused(struct core *core, struct tracker *tracker)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the list's invariant */
    DL_DELETE(core->unused_trackers, tracker);
    tracker->prev = tracker->next = NULL;
    core->unused_tracker_count--;
}

struct tracker *tracker_for(struct core *core, const Prerequisite *prerequisite,
                            const struct job *waiting, int64_t now_us)
{
    bool is_singleton = prerequisite->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON;
    struct tracker wanted = {prerequisite->kind,
                             prerequisite->first_id,
                             is_singleton ? waiting->id
                                          : prerequisite->first_id + prerequisite->count,
                             prerequisite->delay_s > 0,
                             is_singleton ? waiting : NULL,
                             prerequisite->first_id};
    struct tree_node *found = tree_seek(&core->trackers, &wanted.by_range, order_by_range);
    struct tracker *tracker = TREE_ITEM(found, struct tracker, by_range);

    if (found && order_by_range(found, &wanted.by_range) == 0) {
        if (tracker->prev)
            take_from_unused(core, tracker);
        return tracker;
    }
    tracker = xcalloc(1, sizeof(*tracker));
    *tracker = wanted;
    tracker->number = ++core->trackers_made;
    tree_insert(&core->trackers, &tracker->by_range, order_by_range);
    update_tracker(core, tracker, now_us);
    return tracker;
}

static void tracker_free(struct core *core, struct tracker *tracker)
{
    tree_remove(&core->trackers, &tracker->by_range);
    tree_remove(&core->trackers_by_job, &tracker->by_job);
    free(tracker);
}

/* The tracker of a range is kept, so that the next job that depends on it finds the work done. */
void tracker_release(struct core *core, struct tracker *tracker)
{
    if (tracker->singleton || tracker->end_id - tracker->first_id == 1) {
        tracker_free(core, tracker);
        return;
    }
    DL_APPEND(core->unused_trackers, tracker);
    core->unused_tracker_count++;
}

void trackers_trim(struct core *core, size_t kept)
{
    while (core->unused_tracker_count > kept) {
        struct tracker *oldest = core->unused_trackers;

        take_from_unused(core, oldest);
        tracker_free(core, oldest);
    }
}

void trackers_note(struct core *core, uint64_t first_id, uint64_t end_id)
{
    for (const struct tracker *each;
         (each = tracker_from(core, first_id, 0)) && each->job_id < end_id;
         first_id = each->job_id + 1)
        VEC_PUSH(core->noted_jobs, each->job_id);
}

void trackers_note_failure(struct core *core, const struct job *job)
{
    struct submission *submission = job->submission;

    if (submission->first_failure)
        return;
    submission->first_failure = (uint32_t)(job->id - submission->id) + 1;
    trackers_note(core, submission->id, job->id);
}

void trackers_review(struct core *core, int64_t now_us,
                     void (*changed)(struct core *core, struct tracker *tracker, int64_t now_us))
{
    VEC_EACH (job_id, core->noted_jobs) {
        uint64_t number = 0;

        /* The walk goes by number, since a tracker that still awaits this job stays in the tree. */
        for (struct tracker *each;
             (each = tracker_from(core, *job_id, number)) && each->job_id == *job_id;) {
            enum dependency_state before = each->state;

            number = each->number + 1;
            update_tracker(core, each, now_us);
            if (each->state != before)
                changed(core, each, now_us);
        }
    }
    core->noted_jobs.len = 0;
}
