/* Checks that what a listing calls free is what the scheduler then gives to the viewer's jobs. */
#include <criterion/criterion.h>

#include "broker/core/explain/availability.h"
#include "broker/core/queue/policy.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    USERS = 4,
    NODES = 4,
    ROUNDS = 3000
};

static struct sim sim;

static const char *site_of(uint32_t user)
{
    return user <= 2 ? "home" : "b";
}

static void lend(uint64_t *seed, const char *lender, const char *borrower)
{
    Loan loan = LOAN__INIT;

    loan.site = (char *)borrower;
    loan.gpus = random_below(seed, 3) ? 0 : 1 + random_below(seed, 3);
    loan.users = random_below(seed, 6) ? "" : "user1,user3";
    loan.hours = random_below(seed, 8) ? "" : "0-1";
    loan.gpu_model = random_below(seed, 8) ? "" : "a100";
    core_set_loans(sim.core, lender, (Loan *[]){&loan}, random_below(seed, 6) > 0);
}

static void reserve(uint64_t *seed)
{
    ReservationRequest request = RESERVATION_REQUEST__INIT;
    Reservation reservation = RESERVATION__INIT;
    struct error error;

    reservation.users = random_below(seed, 3) ? "user1" : "";
    reservation.start_us = sim.now_us + random_below(seed, 2000) * SECOND_US;
    reservation.end_us = reservation.start_us + 5000 * SECOND_US;
    request.gpus = *reservation.users ? random_below(seed, 4) : 0;
    request.nodes = "node1";
    cr_assert(core_plan_reservation(sim.core, &sim.arena, "home", &request, &reservation, &error));
    core_add_reservation(sim.core, &reservation);
}

static void make_grid(uint64_t *seed)
{
    static const char *const policies[] = {"ordinal",  "ordinal-gpus", "fcfs",       "sjf", "edf",
                                           "priority", "round-robin",  "fair-share", "wfq"};
    static const char *const gpus[NODES] = {"a100:4", "l40:2,a100:2", "a100:4", "l40:4"};
    struct rules rules = rules_default();

    rules.policy = policy_named(policies[random_below(seed, ARRAY_LEN(policies))]);
    rules.backfill = (enum backfill)random_below(seed, 3);
    rules.default_qos = "normal";
    VEC_PUSH(rules.qos, (struct qos){"normal", "", .max_gpus_per_user = random_below(seed, 2) * 5});
    rules.qos.items[0].priority = random_below(seed, 2);
    if (random_below(seed, 2))
        VEC_PUSH(rules.partitions,
                 (struct partition){"l40", "l40", "", .cpus_per_gpu = random_below(seed, 3),
                                    .min_gpus = random_below(seed, 3),
                                    .default_time_s = random_below(seed, 2) * 600});
    sim_start(&sim, &rules);
    core_set_site_rules(sim.core, "b", random_below(seed, 2) ? &sim.rules : NULL);
    for (uint32_t i = 0; i < NODES; i++)
        sim_add_node_at(&sim, site_of(i + 1), gpus[i],
                        arena_printf(&sim.arena, "%u", 3 + random_below(seed, 20)), "64G");
    lend(seed, "home", "b");
    lend(seed, "b", "home");
    if (random_below(seed, 2))
        reserve(seed);
}

static void take_step(uint64_t *seed)
{
    uint32_t user = 1 + random_below(seed, USERS), roll = random_below(seed, 30);
    uint64_t id = random_below(seed, (uint32_t)sim.records.len);
    struct job_options options = {random_below(seed, 5), .site = site_of(user)};

    options.cpus = random_below(seed, 2) * random_below(seed, 8);
    options.mem_mib = random_below(seed, 4) ? 0 : random_below(seed, 60000);
    options.limit_s = random_below(seed, 2) * (1 + random_below(seed, 3000));
    if (roll == 0)
        core_set_drain(sim.core, 1 + random_below(seed, NODES), "root", "", sim.now_us);
    else if (roll == 1)
        availability_note_account(sim.core, user, 1 + random_below(seed, NODES), false,
                                  sim.now_us + HOUR_US);
    else if (roll < 14 && sim_node_of(&sim, id))
        sim_finish(&sim, id);
    else
        sim_enqueue(&sim, user, options);
    sim.now_us += random_below(seed, 100) * SECOND_US;
    sim.core->changed = true;
    sim_advance(&sim, 0);
}

struct sample {
    const struct gpu_group *group;
    struct availability available;
};

static void look(void *context, struct availability_check *check)
{
    struct sample *sample = context;

    sample->available = availability_in(check, sample->group);
}

static struct availability available_for(uint32_t user, const struct gpu_group *group)
{
    struct sample sample = {group};

    availability_inspect(sim.core, user, site_of(user), sim.now_us, &sim.arena, look, &sample);
    return sample.available;
}

/* Submits a job that names the group's node and model, and is otherwise as the listing assumes. */
static bool job_starts(uint32_t user, const struct gpu_group *group)
{
    return sim_node_of(
        &sim, sim_submit(&sim, user,
                         (struct job_options){1, .model = group->gpu_type->model.words,
                                              .site = site_of(user), .nodes = group->node->name}));
}

static bool has_no_account(uint32_t user, const struct node *node)
{
    VEC_EACH (exclusion, queue_user(&sim.core->queue, user)->exclusions)
        if (exclusion->node_id == node->id)
            return true;
    return false;
}

Test(availability, a_gpu_is_free_exactly_when_the_viewers_job_starts_on_it, .timeout = 120)
{
    uint32_t seen[AVAILABILITY__AVAILABILITY_DENIED + 1] = {0};

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;

        make_grid(&seed);
        for (uint32_t steps = 1 + random_below(&seed, 24); steps--;)
            take_step(&seed);

        uint32_t user = 1 + random_below(&seed, USERS);
        const struct node *node = cluster_node(&sim.core->cluster, 1 + random_below(&seed, NODES));
        const struct gpu_group *group = &node->groups[node->gpu_group_count - 1];

        for (bool starts = true; starts && group->free_milligpus;) {
            struct availability available = available_for(user, group);
            size_t started_before = sim.started.len;

            /* A job that can go nowhere else is sent to such a node, to fail with the cause. */
            starts = !has_no_account(user, node) && job_starts(user, group);
            /*
             * Rarely, this is a lender's first waiting job, which moves borrowers back in the queue
             * and so lets other jobs start.
             */
            if (sim.started.len > started_before + starts)
                break;
            cr_assert_eq(starts, available.free_gpus > 0, "round %d: %s", (int)round,
                         available.access.reason);
            cr_assert(starts || !node->open || *available.access.reason);
            seen[starts ? AVAILABILITY__AVAILABILITY_FREE : available.access.availability]++;
        }
        sim_free(&sim);
    }
    for (size_t i = 0; i < ARRAY_LEN(seen); i++)
        cr_assert_gt(seen[i], 5, "availability %zu hardly came up", i);
}

Test(availability, as_many_gpus_are_free_as_jobs_would_start)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        int64_t started = 0;

        sim_start(&sim, NULL);
        sim_add_node(&sim, "a100:8", arena_printf(&sim.arena, "%u", 8 + random_below(&seed, 60)),
                     "64G");
        if (random_below(&seed, 2))
            reserve(&seed);
        sim_submit(
            &sim, 1,
            (struct job_options){1, 1 + random_below(&seed, 4), 1 + random_below(&seed, 50000)});

        const struct gpu_group *group = &cluster_node(&sim.core->cluster, 1)->groups[1];
        int64_t free_gpus = available_for(2, group).free_gpus;
        bool has_waiting_job = sim.core->queue.waiting;

        while (job_starts(2, group))
            started++;
        cr_assert(has_waiting_job || started == free_gpus, "round %d", (int)round);
        sim_free(&sim);
    }
}
