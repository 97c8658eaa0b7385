/* How the core handles nodes that are unreachable, come back, or hand jobs back. */
#include <criterion/criterion.h>

#include "proto/model/codec.h"
#include "proto/model/job_spec.h"
#include "tests/unit/sim.h"
#include "worker/node/cores.h"

#define LEASE_US (1800 * SECOND_US)

static struct sim sim;

static void start(void)
{
    sim_start(&sim, NULL);
}

static void stop(void)
{
    sim_free(&sim);
}

TestSuite(faults, .init = start, .fini = stop, .timeout = 60);

static JobState state_of(uint64_t id)
{
    return sim.records.items[id]->state;
}

static void expire_at(int64_t steady_us)
{
    core_expire_leases(sim.core, sim.now_us, steady_us);
    sim_advance(&sim, 0);
}

Test(faults, only_a_job_with_attempts_left_moves_and_only_after_its_lease_and_a_margin)
{
    uint32_t silent = sim_add_node(&sim, "a100:2", "8", "64G");
    uint64_t moves = sim_submit(&sim, 1, (struct job_options){1, .attempts = 2});
    uint64_t stays = sim_submit(&sim, 1, (struct job_options){1});
    uint32_t other = sim_add_node(&sim, "a100:2", "8", "64G");

    core_node_left(sim.core, silent, 0);
    sim_advance(&sim, 365 * 24 * 3600);
    expire_at(LEASE_US + LEASE_US / 10);
    cr_assert_eq(sim_node_of(&sim, moves), silent);
    expire_at(2 * LEASE_US);
    cr_assert_eq(sim_node_of(&sim, moves), other);
    cr_assert_eq(sim_node_of(&sim, stays), silent);

    /* Its last attempt has no lease. */
    core_node_left(sim.core, other, 0);
    cr_assert_eq(core_next_lease_us(sim.core), NEVER_US);
}

Test(faults, a_node_that_comes_back_in_time_keeps_its_job)
{
    uint32_t node = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t job = sim_submit(&sim, 1, (struct job_options){1, .attempts = 2});
    AttemptId held = attempt_id_of(job, sim.records.items[job]);

    core_node_left(sim.core, node, 0);
    core_node_arrived(sim.core, node, (AttemptId *[]){&held}, 1, sim.now_us);
    expire_at(10 * LEASE_US);
    cr_assert_eq(sim_node_of(&sim, job), node);
    cr_assert_eq(sim.started.len, 1);
}

Test(faults, a_requeued_job_that_had_finished_while_unreachable_does_not_run_again)
{
    uint32_t node = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t job = sim_submit(&sim, 1, (struct job_options){1, .attempts = 3});
    JobRecord attempt = *sim.records.items[job];
    AttemptId id = attempt_id_of(job, &attempt);
    Outcome outcome = OUTCOME__INIT;

    core_node_left(sim.core, node, 0);
    expire_at(2 * LEASE_US);
    cr_assert_eq(state_of(job), JOB_STATE__PENDING);

    /* The node gets no job until it has reported how that attempt ended. */
    core_node_arrived(sim.core, node, (AttemptId *[]){&id}, 1, sim.now_us);
    sim_advance(&sim, 0);
    outcome.id = &id;
    outcome.end_reason = END_REASON__END_REASON_EXITED;
    cr_assert(core_late_outcome(sim.core, &attempt, &outcome, sim.now_us));
    core_outcome(sim.core, node, &outcome, sim.now_us);
    sim_advance(&sim, 0);
    cr_assert_eq(state_of(job), JOB_STATE__COMPLETED);
    cr_assert_eq(sim.started.len, 1);
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, 1, (struct job_options){1})), node);
}

Test(faults, a_job_that_is_handed_back_gets_a_new_id_and_keeps_its_attempts)
{
    sim_add_node(&sim, "a100:1", "8", "64G");

    uint64_t job = sim_submit(&sim, 1, (struct job_options){1});

    sim_end(&sim, job, END_REASON__END_REASON_NOT_STARTED);
    cr_assert_eq(sim.records.items[job]->serial, 2);
    cr_assert_eq(sim.records.items[job]->attempts, 1);
}

Test(faults, a_restored_run_takes_its_stop_cause_from_the_saved_record)
{
    static const struct {
        char *reason;
        bool preempted, requeued;
        enum stop_cause cause;
    } cases[] = {{"", false, false, STOP_NONE},
                 {"cancelled", false, false, STOP_CANCEL},
                 {"preempted", true, false, STOP_PREEMPT},
                 {"requeued", true, true, STOP_REQUEUE}};
    uint32_t node = sim_add_node(&sim, "none", "8", "64G");

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint64_t job = sim_enqueue(&sim, 1, (struct job_options){0});
        JobRecord record = JOB_RECORD__INIT;

        record.state = JOB_STATE__RUNNING;
        record.node_id = node;
        record.reason = cases[i].reason;
        record.preempted = cases[i].preempted;
        record.requeued = cases[i].requeued;
        core_restore_job(sim.core, job, &record);

        const struct run *run = core_job(sim.core, job)->run;

        cr_assert_eq(run->stop_cause, cases[i].cause);
        cr_assert_eq(run->state, *cases[i].reason ? RUN_STOPPING : RUN_RUNNING);
    }
}

Test(faults, a_run_holds_only_the_gpus_that_its_node_still_lists)
{
    uint32_t id = sim_add_node(&sim, "a100:2", "8", "64G");
    uint64_t job = sim_submit(&sim, 1, (struct job_options){2});
    const struct node *node = core_node(sim.core, id);
    const struct run *run = core_job(sim.core, job)->run;
    Inventory smaller = *node->inventory;

    cr_assert_eq(run_holds(run).milligpus, 2 * WHOLE_GPU);
    smaller.n_gpus = 1;
    core_put_node(sim.core, id, "node", "home", &smaller);
    cr_assert_eq(run_holds(run).milligpus, WHOLE_GPU);
    cr_assert_eq(node->devices[0].used_milligpus, WHOLE_GPU);
    cr_assert(node->devices[0].runs.len == 1 && node->devices[0].runs.items[0] == run);
    sim_finish(&sim, job);
    cr_assert(device_is_unused(&node->devices[0]) && !node->devices[0].runs.len);
    cr_assert_eq(node_free_gpus(node), 1);
}

Test(faults, a_reconciled_job_cannot_share_a_gpu_that_is_missing_just_now)
{
    uint32_t node = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t first = sim_submit(&sim, 1, (struct job_options){1}),
             second = sim_submit(&sim, 1, (struct job_options){1});
    AttemptId id = attempt_id_of(second, sim.records.items[first]);
    AttemptReport report = ATTEMPT_REPORT__INIT;
    Inventory bare = *cluster_node(&sim.core->cluster, node)->inventory;

    bare.n_gpus = 0;
    core_put_node(sim.core, node, "node", "home", &bare);
    core_restore_epoch(sim.core, 1, second + 1);
    report.id = &id;
    report.record = sim.records.items[first];
    core_reconcile(sim.core, node, &report, sim.now_us);
    cr_assert_null(core_job(sim.core, second)->run);
}

Test(faults, a_reconciled_attempt_is_billed_under_the_time_limit_that_its_user_set)
{
    uint32_t node = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t first = sim_submit(&sim, 1, (struct job_options){1, .limit_s = 7200}),
             second = sim_submit(&sim, 1, (struct job_options){1, .limit_s = 60, .hold = true});
    JobRecord *reported = codec_clone(&sim.arena, sim.records.items[first]);
    AttemptId id = attempt_id_of(second, reported);
    AttemptReport report = ATTEMPT_REPORT__INIT;

    sim_finish(&sim, first);
    core_restore_epoch(sim.core, 1, second + 1);
    report.id = &id;
    report.record = reported;
    core_reconcile(sim.core, node, &report, sim.now_us);
    cr_assert_eq(reported->terms->time_limit_s, 7200);
    cr_assert_eq(core_job(sim.core, second)->run->record->terms->time_limit_s, 60);
}

Test(faults, cores_are_shared_out_near_each_card_and_never_twice)
{
    uint32_t all[] = {0, 4, 1, 5, 2, 6, 3, 7}, got[8];
    CpuSet usable = {.n_cores = 8, .cores = all};
    CpuSet left = {.bus_id = "left", .n_cores = 4, .cores = all};
    CpuSet right = {.bus_id = "right", .n_cores = 4, .cores = all + 4};
    Topology topology = {.usable = &usable, .n_near = 2, .near = (CpuSet *[]){&left, &right}};
    struct cores cores = cores_make(&sim.arena, &topology, 8);

    cr_assert_eq(cores_take(&cores, 4, (const char *[]){"right", "left"}, 2, got), 4);
    cr_assert_arr_eq(got, ((uint32_t[]){2, 6, 0, 4}), 4 * sizeof(*got));
    cr_assert_eq(cores_take(&cores, 5, NULL, 0, got), 0);
    cr_assert_eq(cores_take(&cores, 3, (const char *[]){"right"}, 1, got), 3);
    cr_assert_arr_eq(got, ((uint32_t[]){3, 7, 1}), 3 * sizeof(*got));
    cr_assert_null(cores_make(&sim.arena, &topology, 9).topology);
}
