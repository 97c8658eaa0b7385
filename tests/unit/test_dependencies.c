/* Checks the states of dependencies against a simple model, and bounds the work that they take. */
#include <criterion/criterion.h>

#include "tests/unit/random.h"
#include "tests/unit/sim.h"

#define KIND(name) DEPENDENCY_KIND__DEPENDENCY_##name

static struct sim sim;

TestSuite(dependencies, .timeout = 120);

static void depend(uint64_t id, uint32_t count, Prerequisite **all, size_t all_count, bool any)
{
    core_add_dependency_set(
        sim.core, id,
        &(Prerequisites){.all = all, .n_all = all_count, .any_will_do = any, .job_count = count},
        sim.now_us);
}

static void cancel(uint64_t id)
{
    core_control(sim.core, core_job(sim.core, id), ACTION__ACTION_CANCEL, "user1", sim.now_us);
}

static uint64_t store_reads;

static const JobRecord *count_read(void *index, struct arena *arena, uint64_t id)
{
    (void)index;
    (void)arena;
    store_reads++;
    return sim.records.items[id];
}

static void start(void)
{
    sim_start(&sim, NULL);
    sim.core->catalog.job_record = count_read;
}

Test(dependencies, an_array_that_has_ended_is_read_once_for_all_that_depend_on_it)
{
    enum {
        COUNT = 4500
    };
    start();

    uint64_t array = sim_enqueue(&sim, 1, (struct job_options){.count = COUNT});

    for (uint32_t i = 0; i < COUNT; i++)
        cancel(array + i);
    sim_advance(&sim, 0);
    for (uint32_t i = 0; i < COUNT; i++) {
        Prerequisite whole = {.kind = KIND(AFTERANY), .first_id = array, .count = COUNT};
        uint64_t job = sim_enqueue(&sim, 1, (struct job_options){0});

        depend(job, 1, (Prerequisite *[]){&whole}, 1, false);
        sim_advance(&sim, 0);
        cr_assert_eq(core_job(sim.core, job)->phase, PHASE_WAITING);
    }
    cr_assert_eq(store_reads, COUNT);
    sim_free(&sim);
}

/* Each update of a tracker inserts it into a tree again, so the insertions count the work. */
Test(dependencies, each_end_costs_one_update_however_many_jobs_wait)
{
    enum {
        COUNT = 2000
    };
    const DependencyKind kinds[] = {KIND(AFTERANY), KIND(SINGLETON)};

    for (size_t kind = 0; kind < ARRAY_LEN(kinds); kind++) {
        start();

        uint64_t array = sim_enqueue(&sim, 1, (struct job_options){.count = COUNT}), last = 0;
        Prerequisite each = {.kind = kinds[kind], .first_id = kind ? 0 : array, .count = COUNT};

        for (uint32_t i = 0; i < COUNT; i++)
            depend(last = sim_enqueue(&sim, 1, (struct job_options){0}), 1,
                   (Prerequisite *[]){&each}, 1, false);
        for (uint64_t id = array; id < last; id++) {
            cr_assert_eq(core_job(sim.core, id)->phase, PHASE_WAITING);
            cancel(id);
            sim_advance(&sim, 0);
        }
        cr_assert_leq(sim.core->trackers_by_job.insertions, 2 * COUNT);
        sim_free(&sim);
    }
}

enum {
    MODEL_JOBS = 24,
    MOST_EACH = 3
};

struct model_job {
    Prerequisite all[MOST_EACH];
    size_t count;
    bool any;
    JobState state;
    enum dependency_state dependency_state;
};

static enum dependency_state model_state_of_one(const struct model_job *jobs,
                                                const Prerequisite *wanted)
{
    const struct model_job *job = &jobs[wanted->first_id];

    if (job->state == JOB_STATE__PENDING && job->dependency_state == DEPENDENCY_STATE_NEVER)
        return wanted->kind == KIND(AFTEROK) ? DEPENDENCY_STATE_NEVER : DEPENDENCY_STATE_BLOCKED;
    if (job->state == JOB_STATE__PENDING)
        return job->dependency_state == DEPENDENCY_STATE_BLOCKED ? DEPENDENCY_STATE_BLOCKED
                                                                 : DEPENDENCY_STATE_OPEN;
    return wanted->kind == KIND(AFTERANY) ||
                   (wanted->kind == KIND(AFTEROK)) == (job->state == JOB_STATE__COMPLETED)
               ? DEPENDENCY_STATE_MET
               : DEPENDENCY_STATE_NEVER;
}

/* Returns the best of the prerequisites' states if any one will do, and otherwise the worst. */
static enum dependency_state model_state(const struct model_job *jobs, const struct model_job *job)
{
    static const int badness[] = {[DEPENDENCY_STATE_MET] = 0,
                                  [DEPENDENCY_STATE_OPEN] = 1,
                                  [DEPENDENCY_STATE_BLOCKED] = 2,
                                  [DEPENDENCY_STATE_NEVER] = 3};
    enum dependency_state state = DEPENDENCY_STATE_MET;

    for (size_t i = 0; i < job->count; i++) {
        enum dependency_state each = model_state_of_one(jobs, &job->all[i]);

        if (!i || (badness[each] < badness[state]) == job->any)
            state = each;
    }
    return state;
}

static void compare_with_model(struct model_job *jobs, uint64_t last_id)
{
    uint64_t blocked = 0;

    sim_advance(&sim, 0);
    for (uint64_t id = 1; id <= last_id; id++) {
        const struct job *job = core_job(sim.core, id);

        jobs[id].dependency_state = model_state(jobs, &jobs[id]);
        if (!job)
            continue;
        cr_assert_eq(job->dependency_set ? job->dependency_set->state : DEPENDENCY_STATE_MET,
                     jobs[id].dependency_state);
        cr_assert_eq(job->run != NULL, jobs[id].dependency_state == DEPENDENCY_STATE_MET);
        blocked += job_is_blocked(job);
    }
    cr_assert_eq(queue_user(&sim.core->queue, 1)->blocked, blocked);
}

static void submit_at_random(struct model_job *job, uint64_t id, uint64_t *seed)
{
    const DependencyKind kinds[] = {KIND(AFTEROK), KIND(AFTERANY), KIND(AFTERNOTOK)};
    Prerequisite *all[MOST_EACH];

    job->count = id > 1 ? random_below(seed, MOST_EACH + 1) : 0;
    job->any = random_below(seed, 2);
    for (size_t i = 0; i < job->count; i++) {
        all[i] = &job->all[i];
        all[i]->kind = kinds[random_below(seed, ARRAY_LEN(kinds))];
        all[i]->first_id = 1 + random_below(seed, (uint32_t)id - 1);
        all[i]->count = 1;
    }
    cr_assert_eq(sim_enqueue(&sim, 1, (struct job_options){.mem_mib = 1}), id);
    if (job->count)
        depend(id, 1, all, job->count, job->any);
}

Test(dependencies, every_state_is_that_of_a_simple_model)
{
    for (uint64_t round = 1; round <= 200; round++) {
        struct model_job jobs[MODEL_JOBS + 1] = {0};
        uint64_t seed = round, last_id = 0;

        start();
        sim_add_node(&sim, "none", "64", "64G");
        while (last_id < MODEL_JOBS || sim.core->unfinished) {
            uint64_t id = 1 + random_below(&seed, MODEL_JOBS);
            const struct job *job = core_job(sim.core, id);

            if (id > last_id) {
                last_id++;
                submit_at_random(&jobs[last_id], last_id, &seed);
            } else if (job && job->run) {
                sim_end(&sim, id,
                        random_below(&seed, 2) ? END_REASON__END_REASON_EXITED
                                               : END_REASON__END_REASON_TIMED_OUT);
                jobs[id].state = sim.records.items[id]->state;
            } else if (job && !random_below(&seed, 4)) {
                cancel(id);
                jobs[id].state = JOB_STATE__CANCELLED;
            }
            compare_with_model(jobs, last_id);
        }
        sim_free(&sim);
    }
}
