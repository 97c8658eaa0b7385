#include "broker/core/gates.h"

#include "base/clock.h"
#include "broker/core/lifecycle.h"

struct progress {
    bool started, ended, completed;
    int64_t started_us;
};

static int64_t watched(const struct watch *watch)
{
    return watch->is_timed ? watch->not_before_us : (int64_t)watch->job_id;
}

static int watch_order(const struct tree_node *a, const struct tree_node *b)
{
    const struct watch *x = CONTAINER_OF(a, struct watch, in_core),
                       *y = CONTAINER_OF(b, struct watch, in_core);

    return watched(x) != watched(y) ? COMPARE(watched(x), watched(y))
                                    : COMPARE(x->number, y->number);
}

static void unfile(struct core *core, struct watch *watch)
{
    tree_remove(watch->is_timed ? &core->timed_watches : &core->watches, &watch->in_core);
}

static struct watch *first_watch_of(const struct core *core, uint64_t job_id)
{
    struct watch probe = {.job_id = job_id};
    struct watch *found =
        TREE_ITEM(tree_seek(&core->watches, &probe.in_core, watch_order), struct watch, in_core);

    return found && found->job_id == job_id ? found : NULL;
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
    /* An end that has only just come is not saved yet. */
    if (job && !needs_start)
        return progress;

    const JobRecord *record = core->catalog.job_record(core->catalog.index, &arena, id);

    if (record && (record->started_us || record->ended_us))
        progress.started_us = record->started_us ? record->started_us : record->ended_us;
    progress.completed |= record && record->state == JOB_STATE__COMPLETED;
    arena_free(&arena);
    return progress;
}

/* Moves to the next unfinished job with the same user and name. Returns whether there is one. */
static bool find_namesake(const struct core *core, struct watch *watch)
{
    const struct job *own = watch->gate->jobs;

    for (const struct submission *each;
         (each = core_submission_from(core, watch->job_id)) && watch->job_id < watch->end_id;
         watch->job_id = each->id + each->job_count) {
        for (uint64_t id = MAX(watch->job_id, each->id);
             each->user == own->submission->user &&
             id < MIN(each->id + each->job_count, watch->end_id);
             id++) {
            const struct job *job = &each->jobs[id - each->id];

            if (job->phase != PHASE_ABSENT && job->name_hash == own->name_hash) {
                watch->job_id = id;
                return true;
            }
        }
    }
    return false;
}

/* Moves to a job of its range that cannot complete, if one is known without a search. */
static bool find_spoiler(const struct core *core, struct watch *watch)
{
    const struct job *job = core_job(core, watch->job_id);
    uint32_t failure = job ? job->submission->first_failure : 0;
    uint64_t failed_id = failure ? job->submission->id + failure - 1 : 0;

    if (failed_id > watch->job_id && failed_id < watch->end_id) {
        watch->job_id = failed_id;
        return true;
    }
    return job && job->gate && job->gate->verdict == VERDICT_NEVER;
}

static enum verdict advance(const struct core *core, struct watch *watch, int64_t now_us)
{
    bool is_after = watch->kind == DEPENDENCY_KIND__DEPENDENCY_AFTER;
    bool needs_success = watch->kind == DEPENDENCY_KIND__DEPENDENCY_AFTEROK ||
                         watch->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERCORR;

    if (watch->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON)
        return find_namesake(core, watch) ? VERDICT_OPEN : VERDICT_MET;
    for (; watch->job_id < watch->end_id; watch->job_id++) {
        struct progress progress = progress_of(core, watch->job_id, watch->delay_s, now_us);

        if (!(is_after ? progress.started : progress.ended))
            return needs_success && find_spoiler(core, watch) ? VERDICT_NEVER : VERDICT_OPEN;
        if (needs_success && !progress.completed)
            return VERDICT_NEVER;
        watch->saw_failure |= !progress.completed;
        if (watch->delay_s)
            watch->not_before_us =
                MAX(watch->not_before_us, progress.started_us + watch->delay_s * SECOND_US);
    }
    if (watch->kind == DEPENDENCY_KIND__DEPENDENCY_AFTERNOTOK && !watch->saw_failure) {
        watch->job_id--;
        return VERDICT_NEVER;
    }
    watch->is_timed = watch->not_before_us > now_us;
    return watch->is_timed ? VERDICT_OPEN : VERDICT_MET;
}

static void look(struct core *core, struct watch *watch, int64_t now_us)
{
    unfile(core, watch);
    watch->verdict = advance(core, watch, now_us);
    if (watch->verdict == VERDICT_OPEN)
        tree_insert(watch->is_timed ? &core->timed_watches : &core->watches, &watch->in_core,
                    watch_order);
}

void gates_let_go(struct core *core, struct job *job)
{
    struct gate *gate = job->gate;

    job->gate = NULL;
    if (!gate || --gate->holders)
        return;
    for (size_t i = 0; i < gate->watch_count; i++)
        unfile(core, &gate->watches[i]);
    free(gate);
}

/* The gate is gone if that opens it. */
static void judge(struct core *core, struct gate *gate)
{
    size_t counts[VERDICT_NEVER + 1] = {0};

    for (size_t i = 0; i < gate->watch_count; i++)
        counts[gate->watches[i].verdict]++;
    if (gate->verdict != VERDICT_NEVER &&
        counts[VERDICT_NEVER] >= (gate->any_will_do ? gate->watch_count : 1)) {
        gate->verdict = VERDICT_NEVER;
        for (uint32_t i = 0; i < gate->job_count; i++)
            gates_note(core, gate->jobs[i].id);
    }
    if (counts[VERDICT_MET] < (gate->any_will_do ? 1 : gate->watch_count))
        return;
    for (struct job *job = gate->jobs, *end = job + gate->job_count; job < end; job++) {
        gates_let_go(core, job);
        if (job->phase == PHASE_GATED)
            job_set_phase(core, job, PHASE_WAITING);
    }
}

void core_add_gate(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                   int64_t now_us)
{
    struct submission *submission = core_submission_from(core, first_id);
    struct gate *gate = xcalloc(1, sizeof(*gate) + prerequisites->n_all * sizeof(struct watch));

    *gate = (struct gate){&submission->jobs[first_id - submission->id],
                          prerequisites->job_count,
                          0,
                          prerequisites->any_will_do,
                          VERDICT_OPEN,
                          prerequisites->n_all};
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
        bool is_singleton = each->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON;

        gate->watches[i] =
            (struct watch){gate,           each->kind,
                           each->first_id, is_singleton ? first_id : each->first_id + each->count,
                           each->delay_s,  .number = ++core->watches_made};
        look(core, &gate->watches[i], now_us);
    }
    judge(core, gate);
}

void gates_note(struct core *core, uint64_t job_id)
{
    if (first_watch_of(core, job_id))
        VEC_PUSH(core->noted_jobs, job_id);
}

void gates_note_failure(struct core *core, const struct job *job)
{
    struct submission *submission = job->submission;
    struct watch probe = {.job_id = submission->id}, *watch;

    if (submission->first_failure)
        return;
    submission->first_failure = (uint32_t)(job->id - submission->id) + 1;
    while ((watch = TREE_ITEM(tree_seek(&core->watches, &probe.in_core, watch_order), struct watch,
                              in_core)) &&
           watch->job_id < job->id) {
        VEC_PUSH(core->noted_jobs, watch->job_id);
        probe.job_id = watch->job_id + 1;
    }
}

int64_t gates_next_us(const struct core *core)
{
    const struct watch *first = TREE_ITEM(tree_first(&core->timed_watches), struct watch, in_core);

    return first ? first->not_before_us : NEVER_US;
}

static void review_watches_of(struct core *core, uint64_t job_id, int64_t now_us)
{
    struct watch probe = {.job_id = job_id}, *watch;

    /* By number, since one that is still open stays, and an opened gate takes others with it. */
    while ((watch = TREE_ITEM(tree_seek(&core->watches, &probe.in_core, watch_order), struct watch,
                              in_core)) &&
           watch->job_id == job_id) {
        probe.number = watch->number + 1;
        look(core, watch, now_us);
        if (watch->verdict != VERDICT_OPEN)
            judge(core, watch->gate);
    }
}

void gates_review(struct core *core, int64_t now_us)
{
    for (size_t i = 0; i < core->noted_jobs.len; i++)
        review_watches_of(core, core->noted_jobs.items[i], now_us);
    core->noted_jobs.len = 0;
    while (gates_next_us(core) <= now_us) {
        struct watch *watch = CONTAINER_OF(tree_first(&core->timed_watches), struct watch, in_core);

        look(core, watch, now_us);
        judge(core, watch->gate);
    }
}
