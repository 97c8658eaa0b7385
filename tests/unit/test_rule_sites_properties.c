/* Three sites with rules of their own, under seeded random load. */
#include <criterion/criterion.h>
#include <string.h>
#include <utlist.h>

#include "broker/core/queue/policy.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    SITES = 3,
    USERS = 6,
    KINDS_OF_QOS = 2,
    STEPS = 120
};

static const char *const sites[SITES] = {"a", "b", "c"};
static const char *const policies[] = {"priority", "ordinal",  "ordinal-gpus", "fcfs",       "sjf",
                                       "edf",      "priority", "round-robin",  "fair-share", "wfq"};

struct grid {
    struct sim sim;
    struct rules rules[SITES];
};

static uint32_t maybe(uint64_t *seed, uint32_t least, uint32_t more)
{
    return random_below(seed, 2) ? least + random_below(seed, more) : 0;
}

static void load_rules(struct grid *grid, size_t site, uint64_t *seed)
{
    struct rules *rules = &grid->rules[site], old = *rules;
    bool has_any = random_below(seed, 6);

    *rules = rules_none;
    rules->default_qos = "normal";
    for (int i = 0; has_any && i < KINDS_OF_QOS; i++) {
        struct qos qos = {i ? "high" : "normal", random_below(seed, 4) ? "" : "team, user4"};

        qos.max_running_per_user = maybe(seed, 1, 4);
        qos.max_submitted_per_user = maybe(seed, 2, 20);
        qos.max_gpus_per_user = maybe(seed, 3, 6);
        qos.max_time_s = maybe(seed, 300, 900);
        qos.priority = maybe(seed, 1, 3);
        VEC_PUSH(rules->qos, qos);
    }
    if (has_any) {
        VEC_PUSH(
            rules->groups,
            (struct user_group){"team", random_below(seed, 2) ? "user1, user2" : "user3, user5"});
        VEC_PUSH(rules->partitions,
                 (struct partition){"main", "a100", "", .price = maybe(seed, 1, 9)});
        rules->partitions.items[0].default_time_s = maybe(seed, 100, 200);
        rules->prepaid = !random_below(seed, 5);
    }
    core_set_site_rules(grid->sim.core, sites[site], rules);
    rules_free(&old);
}

static void grid_start(struct grid *grid, const char *policy, uint64_t seed)
{
    struct rules rules = rules_default();
    Loan loans[SITES];

    *grid = (struct grid){0};
    rules.policy = policy_named(policy);
    rules.backfill = (enum backfill)random_below(&seed, 3);
    rules.ageing_s = 100;
    sim_start(&grid->sim, &rules);
    for (size_t i = 0; i < SITES; i++) {
        loans[i] = (Loan)LOAN__INIT;
        loans[i].site = (char *)sites[i];
    }
    for (size_t i = 0; i < SITES; i++) {
        sim_add_node_at(&grid->sim, sites[i], "a100:4", "16", "64G");
        sim_add_node_at(&grid->sim, sites[i], i ? "l40:4" : "a100:2", "16", "64G");
        core_set_loans(grid->sim.core, sites[i],
                       (Loan *[]){&loans[(i + 1) % SITES], &loans[(i + 2) % SITES]}, 2);
        load_rules(grid, i, &seed);
    }
}

static void grid_free(struct grid *grid)
{
    sim_free(&grid->sim);
    for (size_t i = 0; i < SITES; i++)
        rules_free(&grid->rules[i]);
}

static struct job_options random_job(uint64_t *seed, uint32_t user, const char *allowed)
{
    struct job_options options = {.site = sites[user % SITES], .sites = allowed, .attempts = 100};

    options.gpus = 1 + maybe(seed, 0, 4);
    options.count = 1 + maybe(seed, 0, 3);
    options.model = random_below(seed, 3) ? NULL : "a100";
    options.limit_s = maybe(seed, 50, 600);
    options.qos = random_below(seed, 3) ? NULL : "high";
    options.preemptible = random_below(seed, 2);
    return options;
}

static void run_pass(struct sim *sim, int64_t seconds)
{
    sim->core->changed = true;
    sim_advance(sim, seconds);
}

/* A job's run time follows from its id, so that it is the same in both of two grids. */
static void end_due_jobs(struct sim *sim, const char *site)
{
    for (uint64_t id = 1; id < sim->records.len; id++) {
        const struct job *job = core_job(sim->core, id);
        const struct run *run = job ? job->run : NULL;

        if (!run || strcmp(run->node->site->name, site) != 0)
            continue;
        if (run->record->preempted)
            sim_end(sim, id, END_REASON__END_REASON_PREEMPTED);
        else if (MIN(run->limit_us, run->record->started_us +
                                        (int64_t)(20 + id * 37 % 300) * SECOND_US) <= sim->now_us)
            sim_finish(sim, id);
    }
}

static void assert_same_fate(struct grid grids[2], uint64_t id, const char *label)
{
    const char *fates[2];

    if (!core_job(grids[0].sim.core, id) && !core_job(grids[1].sim.core, id))
        return;
    for (size_t i = 0; i < 2; i++) {
        struct sim *sim = &grids[i].sim;
        struct job *job = core_job(sim->core, id);
        const JobRecord *record = sim->records.items[id];

        fates[i] = !job        ? "ended"
                   : !job->run ? core_wait_reason(sim->core, job, sim->now_us)
                               : arena_printf(&sim->arena, "on %u, %s %s %d %u %d", record->node_id,
                                              record->terms->qos, record->terms->account,
                                              (int)record->terms->price,
                                              record->terms->time_limit_s, record->preempted);
    }
    cr_assert(strcmp(fates[0], fates[1]) == 0, "%s, job %d: '%s' or '%s'", label, (int)id, fates[0],
              fates[1]);
}

/*
 * Most policies order a job by its user's other jobs in the whole grid, as does the rule on which
 * of them may overtake. A user then keeps to one site, which need not be their own.
 */
static bool may_use_two_sites(const struct rules *rules, uint32_t user)
{
    return user == USERS && rules->backfill != BACKFILL_PREDICTIVE &&
           (rules->policy->key || strcmp(rules->policy->name, "fcfs") == 0);
}

/* Submits one job to both grids. Returns the site that it is for. */
static size_t submit_to_both(struct grid grids[2], uint64_t *seed)
{
    uint32_t user = 1 + random_below(seed, USERS);
    bool roams = may_use_two_sites(&grids[0].sim.rules, user);
    size_t site = roams ? random_below(seed, 2) : user % 2;
    struct job_options options = random_job(seed, user, sites[site]);

    options.gpus = roams ? 1 : options.gpus;
    if (site)
        cr_assert_str_eq(sim_refusal(&grids[0].sim, user, options),
                         sim_refusal(&grids[1].sim, user, options));
    /* A refused job is submitted too, as if before a change of rules, so that the ids agree. */
    for (size_t i = 0; i < 2; i++)
        sim_submit(&grids[i].sim, user, options);
    return site;
}

/* The policy wfq is left out, since its virtual time is moved on by every start in the grid. */
Test(rule_sites_properties, one_sites_rules_never_change_what_happens_at_another, .timeout = 120)
{
    size_t started = 0, differ = 0;

    for (uint64_t first_seed = 0; first_seed < 45; first_seed++) {
        const char *policy = policies[first_seed % (ARRAY_LEN(policies) - 1)];
        uint64_t seed = first_seed, other_seed = ~first_seed;
        VEC(uint64_t) at_b = {0};
        struct grid grids[2];

        for (size_t i = 0; i < 2; i++)
            grid_start(&grids[i], policy, first_seed);
        for (int step = 0; step < STEPS; step++) {
            uint64_t id = grids[0].sim.records.len;

            if (step % 20 == 0)
                load_rules(&grids[1], 0, &other_seed);
            for (size_t i = 0; i < 2; i++) {
                for (size_t site = 0; site < 2; site++) {
                    run_pass(&grids[i].sim, 5);
                    end_due_jobs(&grids[i].sim, sites[site]);
                }
                run_pass(&grids[i].sim, 5);
            }
            for (bool is_at_b = submit_to_both(grids, &seed);
                 is_at_b && id < grids[0].sim.records.len; id++)
                VEC_PUSH(at_b, id);

            const char *label = arena_printf(&grids[0].sim.arena, "seed %d, %s, step %d",
                                             (int)first_seed, policy, step);

            VEC_EACH (each, at_b)
                assert_same_fate(grids, *each, label);
        }
        VEC_EACH (each, at_b)
            started += grids[0].sim.records.items[*each] != NULL;
        differ += grids[0].sim.started.len != grids[1].sim.started.len;
        VEC_FREE(at_b);
        for (size_t i = 0; i < 2; i++)
            grid_free(&grids[i]);
    }
    cr_assert(started > 500 && differ > 25, "%zu started, %zu differ", started, differ);
}

static void check_run(const struct rules *rules, const struct run *run, struct qos_usage *usage)
{
    const Resources *wanted = run->job->request->wanted;
    const struct qos *qos = rules_qos(rules, *wanted->qos ? wanted->qos : "normal");
    const Terms *terms = run->record->terms;
    bool is_priced = rules->partitions.len && strcmp(run->record->gpu_model, "a100") == 0;

    cr_assert_eq(terms->price, is_priced ? rules->partitions.items[0].price : 0);
    cr_assert(!rules->prepaid || !terms->price, "nobody has any money");
    if (!qos)
        return;
    usage += qos - rules->qos.items;
    usage->running++;
    usage->gpus += wanted->gpus;
    cr_assert((!qos->max_running_per_user || usage->running <= qos->max_running_per_user) &&
              (!qos->max_submitted_per_user || usage->running <= qos->max_submitted_per_user) &&
              (!qos->max_gpus_per_user || usage->gpus <= qos->max_gpus_per_user));
    cr_assert(!qos->max_time_s || (terms->time_limit_s && terms->time_limit_s <= qos->max_time_s));
    cr_assert(!*qos->users ||
              rules_list_admits(rules, qos->users, run->job->submission->user->name));
}

static void check_limits(const struct grid *grid)
{
    struct qos_usage usage[SITES][USERS + 1][KINDS_OF_QOS] = {0};
    const struct allocation *allocation;

    TREE_EACH (node, &grid->sim.core->cluster.nodes, struct node, in_cluster) {
        size_t site = (size_t)(node->site->name[0] - 'a');

        DL_FOREACH (node->allocations, allocation)
            check_run(&grid->rules[site], allocation->run,
                      usage[site][allocation->run->job->submission->user->id]);
    }
}

/* A site may be said to have room for a waiting job only beside the limit that stops it there. */
static void check_cause(struct sim *sim, uint64_t id)
{
    struct job *job = core_job(sim->core, id);
    Explanation why = EXPLANATION__INIT;
    bool has_room[SITES] = {0}, is_limited[SITES] = {0};

    if (!job || job->run)
        return;
    core_explain(sim->core, job, false, sim->now_us, &sim->arena, &why);
    for (size_t i = 0; i < why.n_lines; i++) {
        const char *at = strstr(why.lines[i], " at site ");
        size_t site = at ? (size_t)(at[strlen(" at site ")] - 'a') : SITES;

        if (site >= SITES)
            continue;
        has_room[site] |= strstr(why.lines[i], "able to start") != NULL;
        is_limited[site] |= strstr(why.lines[i], "allows each user") != NULL;
    }
    for (size_t i = 0; i < SITES; i++)
        cr_assert(!has_room[i] || is_limited[i], "%s, backfill %d: job %d at %s",
                  sim->rules.policy->name, sim->rules.backfill, (int)id, sites[i]);
}

Test(rule_sites_properties, no_sites_limit_is_passed_and_no_job_waits_without_a_cause,
     .timeout = 120)
{
    static const char *const choices[] = {NULL, "a,b,c", "a,b", "b,c", "a", "c"};
    size_t started = 0;

    for (uint64_t first_seed = 0; first_seed < 50; first_seed++) {
        uint64_t seed = ~first_seed;
        struct grid grid;
        struct sim *sim = &grid.sim;

        grid_start(&grid, policies[first_seed % ARRAY_LEN(policies)], first_seed);
        for (int step = 0; step < STEPS || sim->core->queue.running; step++) {
            /* Jobs arrive in bursts, so that one pass places several of one user together. */
            for (uint32_t left = step < STEPS && step % 6 == 0 ? 6 : 0; left; left--) {
                uint32_t user = 1 + random_below(&seed, USERS);
                struct job_options options =
                    random_job(&seed, user, choices[random_below(&seed, ARRAY_LEN(choices))]);

                if (!*sim_refusal(sim, user, options))
                    sim_enqueue(sim, user, options);
            }
            run_pass(sim, step < STEPS ? 20 : 100);
            check_limits(&grid);
            for (size_t site = 0; site < SITES; site++)
                end_due_jobs(sim, sites[site]);
            check_limits(&grid);
            check_cause(sim, sim->records.len - 1 -
                                 random_below(&seed, (uint32_t)MIN(sim->records.len, 20)));
        }
        for (uint64_t id = 1; id < sim->records.len; id++)
            if (core_job(sim->core, id))
                cr_assert_str_eq(core_wait_reason(sim->core, core_job(sim->core, id), sim->now_us),
                                 "InsufficientFunds", "seed %d, job %d", (int)first_seed, (int)id);
        started += sim->started.len;
        grid_free(&grid);
    }
    cr_assert_gt(started, 2500);
}
