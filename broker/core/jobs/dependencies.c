#include "broker/core/jobs/dependencies.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/jobs/lifecycle.h"
#include "proto/model/job_spec.h"

enum {
    UNUSED_TRACKERS_KEPT = 1024
};

static bool is_blocking(enum verdict verdict)
{
    return verdict == VERDICT_BLOCKED || verdict == VERDICT_NEVER;
}

bool job_is_blocked(const struct job *job)
{
    return job->gate && is_blocking(job->gate->verdict);
}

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

const char *gates_cause(const struct core *core, struct arena *arena, const struct job *job)
{
    const struct gate *gate = job->gate;

    return arena_printf(arena, "%s, since job %" PRIu64 " %s",
                        gate->verdict == VERDICT_NEVER ? "its dependency can never be met"
                                                       : "it waits for a job that can never start",
                        gate->cause_id, ending_of(core, arena, gate->cause_id));
}

static int watches_by_time(const struct tree_node *a, const struct tree_node *b)
{
    const struct watch *x = CONTAINER_OF(a, struct watch, in_timed),
                       *y = CONTAINER_OF(b, struct watch, in_timed);

    return x->not_before_us != y->not_before_us ? COMPARE(x->not_before_us, y->not_before_us)
                                                : COMPARE(x->number, y->number);
}

/* Its gate is judged later, since that can free the gate and the trackers that are being walked. */
static void update_watch(struct core *core, struct watch *watch, int64_t now_us)
{
    const struct tracker *tracker = watch->tracker;
    int64_t not_before_us = tracker->last_start_us + watch->delay_s * SECOND_US;
    bool is_timed = tracker->verdict == VERDICT_MET && watch->delay_s && not_before_us > now_us;
    struct gate *gate = watch->gate;

    tree_remove(&core->timed_watches, &watch->in_timed);
    watch->not_before_us = is_timed ? not_before_us : 0;
    if (is_timed)
        tree_insert(&core->timed_watches, &watch->in_timed, watches_by_time);
    gate->counts[watch->verdict]--;
    watch->verdict = is_timed ? VERDICT_OPEN : tracker->verdict;
    gate->counts[watch->verdict]++;
    if (watch->verdict == VERDICT_NEVER ||
        (watch->verdict == VERDICT_BLOCKED && !gate->counts[VERDICT_NEVER]))
        gate->cause_id = tracker->cause_id;
    if (!gate->prev)
        DL_APPEND(core->gates_to_judge, gate);
}

static void update_watches(struct core *core, struct tracker *tracker, int64_t now_us)
{
    struct watch *watch;

    DL_FOREACH (tracker->watches, watch)
        update_watch(core, watch, now_us);
}

static void take_off_list(struct core *core, struct gate *gate)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the list's invariant */
    DL_DELETE(core->gates_to_judge, gate);
    gate->prev = gate->next = NULL;
}

void gates_let_go(struct core *core, struct job *job)
{
    struct gate *gate = job->gate;

    job->submission->user->blocked -= job_is_blocked(job);
    job->gate = NULL;
    if (!gate || --gate->holders)
        return;
    for (struct watch *watch = gate->watches; watch < gate->watches + gate->watch_count; watch++) {
        tree_remove(&core->timed_watches, &watch->in_timed);
        DL_DELETE(watch->tracker->watches, watch);
        if (!watch->tracker->watches)
            tracker_let_go(core, watch->tracker);
    }
    if (gate->prev)
        take_off_list(core, gate);
    free(gate);
}

static enum verdict verdict_of(const struct gate *gate)
{
    size_t needed = gate->any_will_do ? 1 : gate->watch_count;
    size_t may_fail = gate->watch_count - needed;

    if (gate->counts[VERDICT_MET] >= needed)
        return VERDICT_MET;
    if (gate->counts[VERDICT_NEVER] > may_fail)
        return VERDICT_NEVER;
    return gate->counts[VERDICT_NEVER] + gate->counts[VERDICT_BLOCKED] > may_fail ? VERDICT_BLOCKED
                                                                                  : VERDICT_OPEN;
}

/* The gate is gone afterwards if it has opened, or its jobs have been cancelled. */
static void judge(struct core *core, struct gate *gate, int64_t now_us)
{
    enum verdict verdict = verdict_of(gate);
    struct user *user = gate->jobs->submission->user;
    bool cancels = (verdict == VERDICT_NEVER && gate->cancels_if_never) ||
                   (is_blocking(verdict) && gate->cancels_if_blocked);

    if (verdict == gate->verdict)
        return;
    user->blocked -= is_blocking(gate->verdict) ? gate->holders : 0;
    gate->verdict = verdict;
    user->blocked += is_blocking(verdict) ? gate->holders : 0;
    if (verdict != VERDICT_MET && !cancels) {
        trackers_note(core, gate->jobs->id, gate->jobs->id + gate->job_count);
        return;
    }
    for (struct job *job = gate->jobs, *end = job + gate->job_count; job < end; job++) {
        if (job->gate && cancels) {
            job_cancel_waiting(core, job, gates_cause(core, &core->effects_arena, job), now_us);
            continue;
        }
        /* Those that waited for this job may have been blocked with it. */
        trackers_note(core, job->id, job->id + 1);
        gates_let_go(core, job);
        if (job->phase == PHASE_GATED)
            job_set_phase(core, job, PHASE_WAITING);
    }
}

static void judge_all(struct core *core, int64_t now_us)
{
    for (struct gate *gate; (gate = core->gates_to_judge);) {
        take_off_list(core, gate);
        judge(core, gate, now_us);
    }
}

void core_add_gate(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                   int64_t now_us)
{
    struct submission *submission = core_submission_from(core, first_id);
    struct gate *gate = xcalloc(1, sizeof(*gate) + prerequisites->n_all * sizeof(struct watch));

    *gate = (struct gate){.jobs = &submission->jobs[first_id - submission->id],
                          .job_count = prerequisites->job_count,
                          .any_will_do = prerequisites->any_will_do,
                          .cancels_if_never = prerequisites->cancels_if_never,
                          .cancels_if_blocked = prerequisites->cancels_if_blocked,
                          .counts[VERDICT_OPEN] = (uint32_t)prerequisites->n_all,
                          .watch_count = prerequisites->n_all};
    /* One that has been dispatched has passed. */
    for (struct job *job = gate->jobs; job < gate->jobs + gate->job_count; job++) {
        if (job->phase == PHASE_ABSENT || job->serial)
            continue;
        job->gate = gate;
        gate->holders++;
        if (job->phase != PHASE_HELD)
            job_set_phase(core, job, PHASE_GATED);
    }
    if (!gate->holders) {
        free(gate);
        return;
    }
    for (size_t i = 0; i < gate->watch_count; i++) {
        const Prerequisite *each = prerequisites->all[i];
        struct watch *watch = &gate->watches[i];

        *watch = (struct watch){gate, tracker_for(core, each, gate->jobs, now_us), each->delay_s,
                                .number = ++core->watches_made};
        DL_APPEND(watch->tracker->watches, watch);
        update_watch(core, watch, now_us);
    }
    judge_all(core, now_us);
}

int64_t gates_next_us(const struct core *core)
{
    const struct watch *first = TREE_ITEM(tree_first(&core->timed_watches), struct watch, in_timed);

    return first ? first->not_before_us : NEVER_US;
}

void gates_review(struct core *core, int64_t now_us)
{
    while (gates_next_us(core) <= now_us)
        update_watch(core, CONTAINER_OF(tree_first(&core->timed_watches), struct watch, in_timed),
                     now_us);
    /* Each round goes one step further along the chains. */
    do {
        trackers_review(core, now_us, update_watches);
        judge_all(core, now_us);
    } while (core->noted_jobs.len);
    trackers_trim(core, UNUSED_TRACKERS_KEPT);
}
