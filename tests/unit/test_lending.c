/* Loans between sites, and placement by their links. */
#include <criterion/criterion.h>
#include <utlist.h>

#include "broker/core/fit/lending.h"
#include "broker/core/queue/policy.h"
#include "broker/core/schedule/preempt.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2,
    HOUR_S = 3600
};

static struct sim sim;
static struct error error;

static void set_up(void)
{
    sim_start(&sim, NULL);
}

static void tear_down(void)
{
    sim_free(&sim);
}

TestSuite(lending, .init = set_up, .fini = tear_down, .timeout = 120);

static Loan loan_to(const char *site)
{
    Loan loan = LOAN__INIT;

    loan.site = (char *)site;
    return loan;
}

static void lend(const char *lender, Loan loan)
{
    core_set_loans(sim.core, lender, (Loan *[]){&loan}, 1);
}

static void measure(uint32_t node, uint32_t round_trip_ms, uint64_t bytes_per_s, uint64_t cached)
{
    Condition condition = CONDITION__INIT;

    condition.round_trip_us = round_trip_ms * 1000;
    condition.bytes_per_s = bytes_per_s;
    condition.cached = &cached;
    condition.n_cached = cached != 0;
    core_node_condition(sim.core, node, &condition, sim.now_us);
}

static bool is_preempted(uint64_t id)
{
    return sim.records.items[id]->preempted;
}

Test(lending, the_reason_of_a_job_with_a_node_list_is_about_those_nodes)
{
    sim_add_node(&sim, "a100:1", "8", "64G");
    sim_add_node_at(&sim, "b", "a100:1", "8", "64G");
    sim_submit(&sim, BOB, (struct job_options){1, .nodes = "node1"});

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){1, .nodes = "node[2-3]"});

    cr_assert_str_eq(core_wait_reason(sim.core, core_job(sim.core, id), sim.now_us), "NotLent");
    cr_assert(strstr(core_submit_warning(sim.core, id, sim.now_us, &sim.arena), "is lent to it"));
    sim_add_node(&sim, "a100:1", "8", "64G");
    cr_assert_str_eq(core_wait_reason(sim.core, core_job(sim.core, id), sim.now_us), "Resources");
}

Test(lending, hours_are_read_as_people_write_them)
{
    /* The first Monday of 1970. */
    const int64_t monday_us = 4 * 24 * HOUR_US;
    static const struct {
        const char *text;
        int hour, offset_h, until_hour;
        bool is_open;
    } cases[] = {
        {"20:00-08:00", 12, 0, 20, false},
        {"20-8", 23, 0, 32, true},
        {"20-8", 12, 8, 24, true},
        {"Mon - Fri 18 - 9, saturday-SUN", 4 * 24 + 19, 0, 7 * 24, true},
        {"fri-mon", 12, 0, 24, true},
        {"sun 22-2", 1, 0, 2, true},
        {"tue,wed 0-24", 0, 0, 24, false},
    };
    static const char *const faulty[] = {"8",    "8-8",   "25-3", "8:60-9",  "mo",
                                         "mon-", "mon 8", ",",    "8-9 mon", "night"};
    struct weekly_hours hours;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cr_assert(weekly_hours_parse(cases[i].text, &hours, &error), "%s", error.text);

        struct opening opening = weekly_hours_at(&hours, cases[i].offset_h * HOUR_S,
                                                 monday_us + cases[i].hour * HOUR_US + SECOND_US);

        cr_assert(opening.is_open == cases[i].is_open &&
                      opening.until_us == monday_us + cases[i].until_hour * HOUR_US,
                  "%s", cases[i].text);
    }
    for (size_t i = 0; i < ARRAY_LEN(faulty); i++)
        cr_assert_not(weekly_hours_parse(faulty[i], &hours, &error), "%s", faulty[i]);
    cr_assert(weekly_hours_parse("0-24", &hours, &error) &&
              weekly_hours_at(&hours, 0, 0).until_us == NEVER_US);
}

Test(lending, an_opening_that_spans_a_clock_change_moves_with_it)
{
    /* In hours from a midnight in UTC. The clocks go forward at 25, and back at 73. */
    static const struct {
        char *hours;
        int now, until;
        bool is_open;
    } cases[] = {{"20-8", 22, 31, true},  {"20-8", 32, 43, false}, {"20-8", 70, 80, true},
                 {"20-8", 81, 92, false}, {"1-2", 23, 48, false},  {"20-2", 22, 25, true},
                 {"2-3", 23, 25, false},  {"1-2", 72, 74, true}};
    ClockChange forward = CLOCK_CHANGE__INIT, back = CLOCK_CHANGE__INIT;
    Loan loan = loan_to("home");

    forward.at_s = INT64_C(25) * HOUR_S;
    forward.utc_offset_s = HOUR_S;
    back.at_s = INT64_C(73) * HOUR_S;
    loan.clock_changes = (ClockChange *[]){&forward, &back};
    loan.n_clock_changes = 2;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        loan.hours = cases[i].hours;

        struct opening opening = loan_opening(&loan, cases[i].now * HOUR_US);

        cr_assert(opening.is_open == cases[i].is_open &&
                      opening.until_us == cases[i].until * HOUR_US,
                  "case %zu", i);
    }
    /* A loan that was signed without clock changes keeps its offset. */
    loan.n_clock_changes = 0;
    loan.utc_offset_s = 2 * HOUR_S;
    loan.hours = "20-8";
    cr_assert_eq(loan_opening(&loan, 22 * HOUR_US).until_us, 30 * HOUR_US);
}

Test(lending, a_frozen_job_does_not_go_on_once_its_loan_is_withdrawn)
{
    uint32_t node = sim_add_node_at(&sim, "b", "a100:1", "8", "64G");

    lend("b", loan_to("home"));

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){.gpus = 1, .attempts = 2});
    JobRecord *given_up = codec_clone(&sim.arena, sim.records.items[id]);

    core_set_loans(sim.core, "b", NULL, 0);
    sim_end(&sim, id, END_REASON__END_REASON_LOST);
    given_up->state = JOB_STATE__NODE_FAIL;
    cr_assert(core_resume_frozen(sim.core, id, given_up, sim.now_us));
    sim_advance(&sim, 0);
    cr_assert(sim_node_of(&sim, id) == node && is_preempted(id));
}

Test(lending, a_loan_opens_and_closes_by_the_clock)
{
    Loan loan = loan_to("home");

    loan.hours = "1-3";
    lend("b", loan);
    sim_add_node_at(&sim, "b", "l40:4", "16", "64G");

    uint64_t yields =
        sim_submit(&sim, ANN, (struct job_options){1, .preemptible = true, .attempts = 9});
    uint64_t fits = sim_submit(&sim, ANN, (struct job_options){1, .limit_s = HOUR_S});
    uint64_t too_long = sim_submit(&sim, ANN, (struct job_options){1, .limit_s = 3 * HOUR_S});

    cr_assert(!sim.started.len && core_next_pass_us(sim.core) == HOUR_US);
    sim_advance(&sim, HOUR_S);
    cr_assert(sim_node_of(&sim, yields) && sim_node_of(&sim, fits) && !sim_node_of(&sim, too_long));
    sim_advance(&sim, 2 * HOUR_S);
    cr_assert(is_preempted(yields) && !is_preempted(fits));
    sim_end(&sim, yields, END_REASON__END_REASON_PREEMPTED);
    cr_assert_not(sim_node_of(&sim, yields));
    sim_advance(&sim, 22 * HOUR_S);
    cr_assert(sim_node_of(&sim, yields));
}

Test(lending, an_owner_goes_before_a_borrower_whose_turn_it_is)
{
    lend("b", loan_to("home"));
    sim_add_node_at(&sim, "b", "l40:1", "16", "64G");

    uint64_t own = sim_submit(&sim, BOB, (struct job_options){1, .count = 3, .site = "b"});
    uint64_t borrowed = sim_submit(&sim, ANN, (struct job_options){1});

    for (uint64_t id = own; id < borrowed; id++)
        sim_finish(&sim, id);
    cr_assert(sim_node_of(&sim, borrowed));
}

Test(lending, a_borrower_fills_only_what_the_hold_for_an_owner_leaves)
{
    lend("b", loan_to("home"));
    sim_add_node_at(&sim, "b", "l40:2", "16", "64G");
    sim_submit(&sim, BOB, (struct job_options){1, .limit_s = HOUR_S, .site = "b"});
    sim_submit(&sim, BOB, (struct job_options){2, .site = "b"});
    cr_assert_not(
        sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1, .limit_s = 2 * HOUR_S})));
    cr_assert(
        sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1, .limit_s = HOUR_S / 2})));
}

Test(lending, a_job_that_trust_stops_holds_nothing)
{
    sim_add_node_at(&sim, "b", "l40:2", "16", "64G");
    sim_submit(&sim, BOB, (struct job_options){1, .site = "b"});
    sim_submit(&sim, ANN, (struct job_options){2});
    cr_assert(sim_node_of(&sim, sim_submit(&sim, BOB, (struct job_options){1, .site = "b"})));
}

Test(lending, placement_weighs_speed_against_link_and_cache)
{
    uint64_t sample = 7;
    FileManifest manifest = {.bytes = UINT64_C(10) << 30, .n_samples = 1, .samples = &sample};
    uint32_t home = sim_add_node(&sim, "l40:8", "64", "64G");
    uint32_t slow = sim_add_node_at(&sim, "b", "a100:8", "64", "64G");
    uint32_t fast = sim_add_node_at(&sim, "c", "a100:8", "64", "64G");
    struct job_options brief = {1, .estimates = {60, 100}, .manifest = &manifest},
                       lengthy = {1, .estimates = {6000, 10000}, .manifest = &manifest};

    lend("b", loan_to("home"));
    lend("c", loan_to("home"));
    measure(home, 0, 1000 << 20, 0);
    measure(slow, 1, 10 << 20, 0);
    measure(fast, 50, 100 << 20, 0);
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, brief)), home);
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, lengthy)), fast);
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1})), slow,
                 "the nearer");
    measure(slow, 1, 10 << 20, sample);
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, brief)), slow);
}

static const char *const sites[] = {"home", "b", "c"};

static void make_random_grid(uint64_t *seed, Loan loans[3][2])
{
    static const char *const policies[] = {"ordinal", "fcfs", "sjf", "fair-share"};
    struct rules rules = rules_default();

    rules.policy = policy_named(policies[*seed % ARRAY_LEN(policies)]);
    rules.backfill = (enum backfill)random_below(seed, 3);
    sim_free(&sim);
    sim_start(&sim, &rules);
    for (size_t site = 0; site < 3; site++) {
        for (size_t i = 0; i < 2; i++) {
            Loan *loan = &loans[site][i];

            sim_add_node_at(&sim, sites[site], i ? "a100:4" : "l40:4", "16", "64G");
            *loan = loan_to(sites[(site + 1 + i) % 3]);
            loan->gpus = random_below(seed, 4);
            loan->gpu_model = random_below(seed, 4) ? "" : "l40";
            loan->users = random_below(seed, 4) ? "" : "user3,user4,user5";
            loan->hours = random_below(seed, 3) ? "" : "1-2,3-4";
            loan->preemptible_only = !random_below(seed, 4);
        }
        core_set_loans(sim.core, sites[site], (Loan *[]){&loans[site][0], &loans[site][1]},
                       random_below(seed, 3));
    }
}

static void check_borrower(const struct run *run)
{
    const struct resource_request *request = run->job->request;
    const struct loan *loan = site_loan(run->node->site, request->origin);
    const struct allocation *allocation;
    int64_t gpus = 0;

    cr_assert(loan);

    const Loan *terms = loan->terms;

    DL_FOREACH (run->node->allocations, allocation)
        gpus += allocation->run->job->request->origin == request->origin
                    ? whole_gpus(run_holds(allocation->run).milligpus)
                    : 0;
    cr_assert(!terms->gpus || gpus <= terms->gpus);
    cr_assert(gpu_model_matches(terms->gpu_model, run->record->gpu_model) &&
              (!*terms->users || run->job->submission->user->id >= 3));
    cr_assert(request->wanted->preemptible
                  ? run->record->preempted || loan_opening(terms, sim.now_us).is_open
                  : !terms->preemptible_only &&
                        run->limit_us <= loan_opening(terms, run->record->started_us).until_us);
}

/* Checks that a site's job does not wait for room that preempting borrowers would give it. */
static void check_first_owner(const struct node *node)
{
    const struct job *first = NULL;
    const struct allocation *allocation;
    int64_t gpus = 4;

    for (uint64_t id = 1; node->site->waiting == 1 && id < sim.records.len; id++) {
        const struct job *job = core_job(sim.core, id);

        first = job && !job->run && job->request->origin == node->site ? job : first;
    }
    DL_FOREACH (node->allocations, allocation)
        gpus -=
            run_is_borrowed(allocation->run) && allocation->run->job->request->wanted->preemptible
                ? 0
                : whole_gpus(run_holds(allocation->run).milligpus);
    if (first && first->request->wanted->gpus <= gpus)
        cr_assert(preempt_is_under_way(sim.core, first), "job %d", (int)first->id);
}

static bool end_some(uint64_t *seed)
{
    for (uint64_t id = 1; id < sim.records.len; id++) {
        const struct job *job = core_job(sim.core, id);

        if (job && job->run &&
            (job->run->limit_us <= sim.now_us || !random_below(seed, is_preempted(id) ? 2 : 30)))
            sim_end(&sim, id,
                    is_preempted(id) ? END_REASON__END_REASON_PREEMPTED
                                     : END_REASON__END_REASON_EXITED);
    }
    return sim.core->unfinished;
}

Test(lending, under_any_load_the_terms_hold_owners_come_first_and_all_ends)
{
    size_t borrowed = 0, preempted = 0;
    Loan loans[3][2];
    const struct allocation *allocation;

    for (uint64_t first_seed = 0; first_seed < 150; first_seed++) {
        uint64_t seed = first_seed;

        make_random_grid(&seed, loans);
        for (int step = 0; step < 200; step++) {
            uint32_t user = 1 + random_below(&seed, 6);

            sim.now_us += random_below(&seed, 150) * SECOND_US;
            if (!random_below(&seed, 3))
                sim_enqueue(&sim, user,
                            (struct job_options){1 + random_below(&seed, 4), 1, 1,
                                                 random_below(&seed, 3) * 1500, .attempts = 100,
                                                 .preemptible = random_below(&seed, 2),
                                                 .site = sites[user % 3]});
            end_some(&seed);
            sim_advance(&sim, 0);
            TREE_EACH (node, &sim.core->cluster.nodes, struct node, in_cluster) {
                check_first_owner(node);
                DL_FOREACH (node->allocations, allocation) {
                    const struct run *run = allocation->run;

                    if (run_is_borrowed(run))
                        check_borrower(run);
                    borrowed += run_is_borrowed(run);
                    preempted += run->record->preempted;
                }
            }
        }
        for (int step = 0; end_some(&seed); step++) {
            cr_assert_lt(step, 5000, "seed %d", (int)first_seed);
            sim_advance(&sim, 500);
        }
    }
    cr_assert(borrowed > 5000 && preempted > 100, "%zu, %zu", borrowed, preempted);
}
