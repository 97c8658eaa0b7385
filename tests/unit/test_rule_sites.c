/* Each site's rules hold on its own nodes, for everyone who runs there, and nowhere else. */
#include <criterion/criterion.h>
#include <string.h>

#include "broker/core/fit/locality.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/queue/policy.h"
#include "proto/model/job_spec.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2,
    CY = 3,
    AT_HOME = 1, /* the ids of the two nodes */
    AT_B = 2
};

#define assert_has(text, part)                                                                     \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        cr_assert(strstr(whole, part), "'%s' lacks '%s'", whole, part);                            \
    } while (0)

static struct sim sim;
static struct rules home, b;

static void lend(const char *lender, const char *borrower)
{
    Loan loan = LOAN__INIT;

    loan.site = (char *)borrower;
    core_set_loans(sim.core, lender, (Loan *[]){&loan}, 1);
}

static void set_up(void)
{
    home = b = rules_none;
    sim_start(&sim, NULL);
    sim_add_node(&sim, "a100:4", "32", "256G");
    sim_add_node_at(&sim, "b", "a100:4", "32", "256G");
    lend("b", "home");
}

static void tear_down(void)
{
    sim_free(&sim);
    rules_free(&home);
    rules_free(&b);
}

TestSuite(rule_sites, .init = set_up, .fini = tear_down, .timeout = 120);

static void load(void)
{
    home.default_qos = b.default_qos = "normal";
    core_set_site_rules(sim.core, "home", &home);
    core_set_site_rules(sim.core, "b", &b);
    sim_advance(&sim, 1);
}

static const char *reason_of(uint64_t id)
{
    return core_wait_reason(sim.core, core_job(sim.core, id), sim.now_us);
}

static const char *why(uint64_t id, bool any_site)
{
    Explanation out = EXPLANATION__INIT;
    const char *text = "";

    core_explain(sim.core, core_job(sim.core, id), any_site, sim.now_us, &sim.arena, &out);
    for (size_t i = 0; i < out.n_lines; i++)
        text = arena_printf(&sim.arena, "%s%s\n", text, out.lines[i]);
    return text;
}

static uint32_t running_on(uint32_t node)
{
    uint32_t count = 0;

    for (uint64_t id = 1; id < sim.records.len; id++)
        count += sim_node_of(&sim, id) == node;
    return count;
}

static const NodeInfo *listed(uint32_t user, uint32_t node)
{
    NodeList list;

    core_list_nodes(sim.core, (struct viewer){user, "home"}, sim.now_us, &sim.arena, &list);
    return list.nodes[node - 1];
}

Test(rule_sites, a_job_is_refused_only_if_all_its_sites_refuse_it)
{
    VEC_PUSH(home.qos, (struct qos){"normal", "user2"});
    VEC_PUSH(b.qos, (struct qos){"normal", "", .max_gpus_per_job = 2});
    load();
    cr_assert_str_eq(sim_refusal(&sim, ANN, (struct job_options){1, .sites = "home"}),
                     "at site home, QoS normal is only for user2; choose another with --qos");
    cr_assert_str_eq(
        sim_refusal(&sim, ANN, (struct job_options){3}),
        "at site home, QoS normal is only for user2; choose another with --qos; and at "
        "site b, QoS normal allows 2 GPUs for each job, and this job asks for 3");
    assert_has(sim_refusal(&sim, ANN, (struct job_options){1, .model = "l40"}),
               "; and site b has no node of the kind");
    cr_assert_str_eq(sim_refusal(&sim, ANN, (struct job_options){2}), "");

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){2, .count = 3});

    cr_assert_eq(running_on(AT_HOME), 0);
    cr_assert_eq(running_on(AT_B), 2);
    cr_assert_str_eq(reason_of(id + 2), "Resources");
    assert_has(why(id + 2, false), "It cannot run at site home: QoS normal is only for user2");
    assert_has(core_submit_warning(sim.core, id + 2, sim.now_us, &sim.arena),
               "only at another site");
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, BOB, (struct job_options){3})), AT_HOME);
}

Test(rule_sites, each_site_counts_only_the_jobs_that_run_there)
{
    VEC_PUSH(home.qos, (struct qos){"normal", "", .max_running_per_user = 1});
    VEC_PUSH(b.qos, (struct qos){"normal", "", .max_gpus_per_user = 2});
    load();

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){1, .count = 5});

    cr_assert_eq(running_on(AT_HOME), 1);
    cr_assert_eq(running_on(AT_B), 2);
    cr_assert_str_eq(reason_of(id + 4), "QOSMaxJobsPerUserLimit");
    assert_has(
        why(id + 4, false),
        "QoS normal at site home allows each user 1 running job, and user1 already has 1 there");
    assert_has(why(id + 4, false),
               "QoS normal at site b allows each user 2 GPUs. user1 is using 2 there");
    assert_has(listed(ANN, AT_B)->access->reason, "as many GPUs");
    cr_assert_eq(listed(BOB, AT_B)->free_gpus, 2);
    core_set_site_rules(sim.core, "b", NULL);
    sim_advance(&sim, 1);
    cr_assert_eq(running_on(AT_B), 4);
    cr_assert_eq(listed(ANN, AT_HOME)->free_gpus, 0);
}

Test(rule_sites, the_limit_on_submitted_jobs_counts_those_that_could_run_at_its_site)
{
    sim_add_node_at(&sim, "b", "l40:1", "8", "64G");
    VEC_PUSH(home.qos, (struct qos){"normal", "", .max_submitted_per_user = 2});
    load();
    sim_submit(&sim, ANN, (struct job_options){1, .count = 9, .sites = "b", .hold = true});
    sim_submit(&sim, ANN, (struct job_options){1, .count = 9, .model = "l40"});
    cr_assert_str_eq(sim_refusal(&sim, ANN, (struct job_options){1, .count = 2, .sites = "home"}),
                     "");
    assert_has(sim_refusal(&sim, ANN, (struct job_options){1, .count = 3, .sites = "home"}),
               "0 running and 0 waiting, and this adds 3");
    /* Site b takes these, and home then runs no more of them than it would have taken. */
    cr_assert_str_eq(sim_refusal(&sim, ANN, (struct job_options){1, .count = 9}), "");
    sim_submit(&sim, ANN, (struct job_options){1, .count = 9});
    cr_assert_eq(running_on(AT_HOME), 2);
    assert_has(sim_refusal(&sim, ANN, (struct job_options){1, .sites = "home"}),
               "2 running and 3 waiting");
}

Test(rule_sites, a_name_means_what_the_site_of_the_node_says)
{
    VEC_PUSH(home.qos, (struct qos){"normal", ""});
    VEC_PUSH(home.groups, (struct user_group){"vision", "user1"});
    VEC_PUSH(b.qos, (struct qos){"slow", "", .max_time_s = 600});
    VEC_PUSH(b.groups, (struct user_group){"guests@b", "user1"});
    VEC_PUSH(b.partitions, (struct partition){"big", "a100", "", .price = 7});
    VEC_PUSH(b.aliases, (struct alias){ALIAS_QOS, "long", "slow"});
    VEC_PUSH(b.aliases, (struct alias){ALIAS_FEATURE, "ampere", "a100"});
    load();

    const struct job_options for_b[] = {{1, .qos = "long"},
                                        {1, .account = "guests"},
                                        {1, .partition = "big"},
                                        {1, .constraint = "ampere"}};

    for (size_t i = 0; i < ARRAY_LEN(for_b); i++) {
        struct job_options at_home = for_b[i];

        at_home.sites = "home";
        cr_assert_str_neq(sim_refusal(&sim, ANN, at_home), "");
        cr_assert_str_eq(sim_refusal(&sim, ANN, for_b[i]), "");

        uint64_t id = sim_submit(&sim, ANN, for_b[i]);
        const JobRecord *record = sim.records.items[id];

        cr_assert_eq(record->node_id, AT_B);
        cr_assert_eq(record->terms->price, 7);
        cr_assert_eq(record->terms->time_limit_s, i ? 0 : 600);
        cr_assert_str_eq(record->terms->account, "guests@b");
    }
    assert_has(sim_refusal(&sim, ANN, (struct job_options){1, .account = "x"}),
               "at sites home, b, user1 cannot charge");
    assert_has(sim_refusal(&sim, ANN, (struct job_options){1, .partition = "x"}),
               "at site b, there is no partition 'x'");
}

Test(rule_sites, a_site_without_rules_ignores_names_and_has_no_limit_or_price)
{
    VEC_PUSH(home.qos, (struct qos){"long", "", .max_running_per_user = 1});
    VEC_PUSH(home.groups, (struct user_group){"vision", "user1"});
    load();

    struct job_options options = {1, .count = 3, .qos = "long", .account = "vision",
                                  .sites = "home,b"};

    sim_submit(&sim, ANN, options);
    options.sites = "b";
    options.count = 2;
    cr_assert_str_eq(sim_refusal(&sim, ANN, options), "");

    uint64_t id = sim_submit(&sim, ANN, options);

    cr_assert_eq(running_on(AT_B), 4);
    cr_assert_str_eq(sim.records.items[id]->terms->account, "user1");
}

Test(rule_sites, a_job_without_gpus_finds_a_model_where_its_name_is_no_partition)
{
    VEC_PUSH(home.partitions, (struct partition){"a100", "a100", ""});
    load();
    sim_submit(&sim, ANN, (struct job_options){0, 32, .count = 2, .partition = "a100"});
    cr_assert_eq(running_on(AT_B), 1);
}

Test(rule_sites, a_prepaid_site_stops_jobs_only_on_its_own_nodes)
{
    Resources wanted = RESOURCES__INIT;
    struct error error;
    Quote quote;

    home.prepaid = true;
    VEC_PUSH(home.partitions, (struct partition){"all", "a100", "", .price = 5});
    VEC_PUSH(b.partitions, (struct partition){"all", "a100", "", .price = 9});
    load();
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1})), AT_B);

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){1, .sites = "home"});

    cr_assert_str_eq(reason_of(id), "InsufficientFunds");
    assert_has(why(id, false), "left at site home");
    wanted.gpus = 1;
    cr_assert(core_quote_resources(sim.core, ANN, &wanted, NULL, &quote, &error));
    cr_assert(quote.least_per_hour == 5 && quote.most_per_hour == 9);
    VEC_PUSH(b.qos, (struct qos){"normal", "user2"});
    load();
    cr_assert(core_quote_resources(sim.core, ANN, &wanted, NULL, &quote, &error));
    cr_assert_eq(quote.most_per_hour, 5);
}

Test(rule_sites, a_borrower_without_money_learns_what_the_lender_must_do_first)
{
    b.prepaid = true;
    VEC_PUSH(b.partitions, (struct partition){"all", "a100", "", .price = 9});
    load();

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){1, .sites = "b"});

    core_set_first_site(sim.core, "home");
    assert_has(why(id, false), "'gpool admin credit user1@home AMOUNT'");
    core_set_loans(sim.core, "b", NULL, 0);
    cr_assert_str_eq(reason_of(id), "NotLent");
}

Test(rule_sites, a_level_orders_jobs_only_on_the_nodes_of_its_site)
{
    sim.rules.policy = policy_named("priority");
    VEC_PUSH(home.qos, (struct qos){"normal", ""});
    VEC_PUSH(home.qos, (struct qos){"high", "", .priority = 5});
    load();

    uint64_t at_home = sim_submit(&sim, CY, (struct job_options){4, .sites = "home"}),
             at_b = sim_submit(&sim, CY, (struct job_options){4, .sites = "b"}),
             older = sim_submit(&sim, BOB, (struct job_options){4, .count = 2}),
             high = sim_submit(&sim, ANN, (struct job_options){4, .count = 2, .qos = "high"});

    sim_finish(&sim, at_b);
    cr_assert_eq(sim_node_of(&sim, older), AT_B);
    sim_finish(&sim, at_home);
    cr_assert_eq(sim_node_of(&sim, high), AT_HOME);
    sim_finish(&sim, older);
    cr_assert_eq(sim_node_of(&sim, older + 1), AT_B);
    sim_finish(&sim, older + 1);
    cr_assert_eq(sim_node_of(&sim, high + 1), AT_B);
}

Test(rule_sites, a_listing_sees_the_holds_that_are_ahead_at_each_site)
{
    sim.rules.policy = policy_named("priority");
    VEC_PUSH(home.qos, (struct qos){"normal", "", .priority = 5});
    load();
    sim_submit(&sim, CY, (struct job_options){1, .limit_s = 600, .sites = "b"});
    sim_submit(&sim, BOB, (struct job_options){4, .sites = "b"});
    cr_assert_eq(listed(ANN, AT_HOME)->free_gpus, 4);
    cr_assert_eq(listed(ANN, AT_B)->access->availability, AVAILABILITY__AVAILABILITY_HELD);
}

Test(rule_sites, a_job_preempts_by_its_level_at_the_site_of_the_node)
{
    VEC_PUSH(b.qos, (struct qos){"high", "", .priority = 5});
    load();

    uint64_t low = sim_submit(&sim, BOB, (struct job_options){4, .count = 2, .preemptible = true});

    sim_submit(&sim, ANN, (struct job_options){4, .qos = "high"});
    cr_assert(!sim.records.items[low]->preempted && !sim.records.items[low + 1]->preempted);
    VEC_PUSH(home.qos, (struct qos){"high", "", .priority = 1});
    load();
    for (uint64_t id = low; id <= low + 1; id++)
        cr_assert_eq(sim.records.items[id]->preempted, sim_node_of(&sim, id) == AT_HOME);
}

Test(rule_sites, a_reservation_admits_the_groups_of_its_own_site)
{
    ReservationRequest request = RESERVATION_REQUEST__INIT;
    Reservation reservation = RESERVATION__INIT;
    struct error error;

    VEC_PUSH(home.groups, (struct user_group){"team", "user1"});
    VEC_PUSH(b.groups, (struct user_group){"team", "user2"});
    load();
    reservation.users = "team";
    reservation.end_us = sim.now_us + HOUR_US;
    request.gpus = 4;
    cr_assert(core_plan_reservation(sim.core, &sim.arena, "b", &request, &reservation, &error));
    core_add_reservation(sim.core, &reservation);
    cr_assert_str_eq(reason_of(sim_submit(&sim, ANN, (struct job_options){1, .sites = "b"})),
                     "Reservation");
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, BOB, (struct job_options){1, .sites = "b"})),
                 AT_B);
}

Test(rule_sites, idle_gpus_end_a_job_only_where_the_rules_say_so)
{
    b.idle_end_s = 60;
    load();
    sim_submit(&sim, ANN, (struct job_options){4, .count = 2});
    for (int beat = 0; beat < 2; beat++) {
        for (uint64_t id = 1; id <= 2; id++) {
            AttemptId attempt = attempt_id_of(id, sim.records.items[id]);
            AttemptUsage idle = ATTEMPT_USAGE__INIT;
            Condition condition = CONDITION__INIT;

            idle.id = &attempt;
            idle.usage = &(Usage)USAGE__INIT;
            idle.usage->gpu_percent = 0;
            condition.attempts = (AttemptUsage *[]){&idle};
            condition.n_attempts = 1;
            core_node_condition(sim.core, sim_node_of(&sim, id), &condition, sim.now_us);
        }
        sim_advance(&sim, 100);
    }
    for (uint64_t id = 1; id <= 2; id++)
        cr_assert_eq(core_job(sim.core, id)->run->state == RUN_STOPPING,
                     sim_node_of(&sim, id) == AT_B);
}

Test(rule_sites, why_names_a_lender_that_came_after_site_any_was_written)
{
    uint64_t id = sim_submit(&sim, ANN, (struct job_options){4, .count = 2, .sites = "home"}) + 1;

    assert_has(why(id, true), "Site b lends to site home now, but was not among");
    cr_assert_null(strstr(why(id, false), "lends to site"));
}

Test(rule_sites, the_reason_heeds_exclude_and_constraint)
{
    sim_add_node_at(&sim, "c", "l40:4", "32", "256G");
    cr_assert_str_eq(
        reason_of(sim_submit(&sim, ANN, (struct job_options){1, .excluded = "node[1-2]"})),
        "NotLent");
    cr_assert_str_eq(reason_of(sim_submit(&sim, ANN, (struct job_options){1, .constraint = "l40"})),
                     "NotLent");
}

Test(rule_sites, submit_says_that_the_nodes_lack_disk_space)
{
    FileManifest manifest = FILE_MANIFEST__INIT;

    manifest.bytes = 1000;

    uint64_t id =
        sim_submit(&sim, ANN, (struct job_options){1, .sites = "home", .manifest = &manifest});

    locality_note_no_disk_space(sim.core, core_job(sim.core, id), "the disk is full", sim.now_us);
    job_set_phase(sim.core, core_job(sim.core, id), PHASE_WAITING);
    assert_has(core_submit_warning(sim.core, id, sim.now_us, &sim.arena),
               "have no room for its files");
}
