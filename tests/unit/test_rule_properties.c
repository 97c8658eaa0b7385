/* Every policy under seeded random load, with limits, reservations and preemption. */
#include <criterion/criterion.h>
#include <string.h>
#include <utlist.h>

#include "broker/core/queue/policy.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    USERS = 4,
    NODES = 3,
    GPUS = 4,
    MOST_GPUS_OF_A_USER = 6,
    OWNER = 1,
    RESERVED_GPUS = 2,
    STEPS = 200
};

static struct sim sim;
static Reservation reservation;

static void make_grid(uint64_t *seed)
{
    static const char *const policies[] = {"ordinal",  "ordinal-gpus", "fcfs",       "sjf", "edf",
                                           "priority", "round-robin",  "fair-share", "wfq"};
    struct rules rules = rules_default();
    ReservationRequest request = RESERVATION_REQUEST__INIT;
    struct error error;

    rules.policy = policy_named(policies[*seed % ARRAY_LEN(policies)]);
    rules.backfill = (enum backfill)random_below(seed, 3);
    rules.default_qos = "normal";
    VEC_PUSH(rules.qos, (struct qos){"normal", "", .max_gpus_per_user = MOST_GPUS_OF_A_USER});
    VEC_PUSH(rules.qos, (struct qos){"high", "", .priority = 1});
    sim_start(&sim, &rules);
    for (int i = 0; i < NODES; i++)
        sim_add_node(&sim, i ? "a100:4" : "l40:4", "16", "64G");
    reservation = (Reservation)RESERVATION__INIT;
    reservation.users = "user1";
    reservation.start_us = sim.now_us + random_below(seed, 3000) * SECOND_US;
    reservation.end_us = reservation.start_us + 5000 * SECOND_US;
    request.gpus = RESERVED_GPUS;
    cr_assert(core_plan_reservation(sim.core, &sim.arena, "home", &request, &reservation, &error));
    core_add_reservation(sim.core, &reservation);
}

static void submit_one(uint64_t *seed)
{
    struct job_options options = {.gpus = 1 + random_below(seed, GPUS), .attempts = 100};

    options.model = random_below(seed, 3) ? NULL : "a100";
    options.limit_s = random_below(seed, 4) ? 1 + random_below(seed, 2000) : 0;
    options.nice = (int32_t)random_below(seed, 3);
    options.qos = random_below(seed, 5) ? NULL : "high";
    options.preemptible = random_below(seed, 2);
    sim_enqueue(&sim, 1 + random_below(seed, USERS), options);
}

/* Returns whether any job ran. */
static bool end_some(uint64_t *seed)
{
    bool any = false;

    for (uint64_t id = 1; id < sim.records.len; id++) {
        const struct job *job = core_job(sim.core, id);

        any |= job && job->run;
        if (job && job->run && (job->run->limit_us <= sim.now_us || !random_below(seed, 12)))
            sim_end(&sim, id,
                    job->run->record->preempted ? END_REASON__END_REASON_PREEMPTED
                                                : END_REASON__END_REASON_EXITED);
    }
    return any;
}

static void check_limits_and_reservation(void)
{
    int64_t gpus[USERS + 1] = {0}, outsiders_gpus = 0;
    const struct allocation *allocation;

    TREE_EACH (node, &sim.core->cluster.nodes, struct node, in_cluster) {
        DL_FOREACH (node->allocations, allocation) {
            const struct run *run = allocation->run;
            uint32_t user = run->job->submission->user->id;

            gpus[user] +=
                *run->job->request->wanted->qos ? 0 : whole_gpus(run_holds(run).milligpus);
            cr_assert_leq(gpus[user], MOST_GPUS_OF_A_USER);
            if (user != OWNER && node->id == reservation.nodes[0]->node_id &&
                run->limit_us > reservation.start_us && sim.now_us < reservation.end_us)
                outsiders_gpus += whole_gpus(run_holds(run).milligpus);
        }
    }
    cr_assert_leq(outsiders_gpus, GPUS - RESERVED_GPUS);
}

/* Picks a job at random. Returns whether it was waiting, and so could be checked. */
static bool check_that_a_waiting_job_has_a_cause(uint64_t *seed)
{
    struct job *job = core_job(sim.core, random_below(seed, (uint32_t)sim.records.len));
    Explanation why = EXPLANATION__INIT;

    if (!job || job->run)
        return false;
    core_explain(sim.core, job, false, sim.now_us, &sim.arena, &why);

    bool is_limited = strcmp(core_wait_reason(sim.core, job, sim.now_us), "QOSMaxGRESPerUser") == 0;

    for (size_t i = 0; !is_limited && i < why.n_lines; i++)
        cr_assert_null(strstr(why.lines[i], "able to start"), "%s: job %d: %s",
                       sim.rules.policy->name, (int)job->id, why.lines[i]);
    cr_assert(!why.expected_start_us || why.expected_start_us >= sim.now_us);
    return true;
}

Test(rule_properties, limits_and_reservations_hold_and_no_job_waits_without_a_cause, .timeout = 120)
{
    size_t asked = 0;

    for (uint64_t first_seed = 0; first_seed < 180; first_seed++) {
        uint64_t seed = first_seed;

        make_grid(&seed);
        for (int step = 0; step < STEPS; step++) {
            if (random_below(&seed, 2))
                submit_one(&seed);
            sim.now_us += random_below(&seed, 100) * SECOND_US;
            end_some(&seed);
            sim.core->changed = true;
            sim_advance(&sim, 0);
            check_limits_and_reservation();
            asked += check_that_a_waiting_job_has_a_cause(&seed);
        }
        do
            sim_advance(&sim, 1000);
        while (end_some(&seed) || sim.now_us < reservation.end_us);
        cr_assert_eq(sim.core->unfinished, 0, "seed %d", (int)first_seed);
        sim_free(&sim);
    }
    cr_assert_gt(asked, 1000);
}
