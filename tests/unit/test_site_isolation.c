/* What happens under one site's rules must not cost or gain a job anything at another site. */
#include <criterion/criterion.h>

#include "broker/core/queue/policy.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2,
    CY = 3,
    AT_HOME = 1, /* the ids of the two nodes */
    AT_B = 2
};

static struct sim sim;
static struct rules b;

static void set_up(void)
{
    Loan loan = LOAN__INIT;

    b = rules_none;
    b.default_qos = "normal";
    sim_start(&sim, NULL);
    sim_add_node(&sim, "l40:4", "32", "256G");
    sim_add_node_at(&sim, "b", "a100:200", "400", "800G");
    loan.site = "home";
    core_set_loans(sim.core, "b", (Loan *[]){&loan}, 1);
}

static void tear_down(void)
{
    sim_free(&sim);
    rules_free(&b);
}

TestSuite(site_isolation, .init = set_up, .fini = tear_down, .timeout = 120);

static void set_policy(const char *name)
{
    sim.rules.policy = policy_named(name);
    core_set_rules(sim.core, &sim.rules);
}

static int64_t key_of(uint64_t id)
{
    return core_job(sim.core, id)->key;
}

static void add_up(void *total, const struct job *first, uint32_t count)
{
    (void)first;
    *(uint32_t *)total += count;
}

Test(site_isolation, jobs_that_wait_for_another_site_cost_their_user_no_place)
{
    static const char *const policies[] = {"ordinal", "ordinal-gpus", "round-robin"};
    const struct job_options at_home = {4, .sites = "home"};

    VEC_PUSH(b.qos, (struct qos){"normal", "user2"});
    core_set_site_rules(sim.core, "b", &b);
    sim_submit(&sim, ANN, (struct job_options){4, .count = 9, .sites = "b"});
    for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
        set_policy(policies[i]);

        uint64_t first = sim_submit(&sim, CY, at_home), anns = sim_submit(&sim, ANN, at_home),
                 bobs = sim_submit(&sim, BOB, at_home);
        uint32_t ahead = 0;

        cr_assert_eq(queue_ordinal(core_job(sim.core, anns)), 1);
        queue_each_ahead(&sim.core->queue, core_job(sim.core, bobs), add_up, &ahead);
        cr_assert_eq(ahead, 2, "Ann's first job for each site is ahead, not %u jobs", ahead);
        sim_finish(&sim, first);
        cr_assert_eq(sim_node_of(&sim, anns), AT_HOME, "%s", policies[i]);
        sim_finish(&sim, anns);
        sim_finish(&sim, bobs);
    }

    uint64_t anywhere = sim_submit(&sim, ANN, (struct job_options){8});

    cr_assert_eq(queue_ordinal(core_job(sim.core, anywhere)), 10);
}

Test(site_isolation, a_job_that_waits_for_another_site_lets_no_flood_keep_its_turn)
{
    sim_submit(&sim, ANN, (struct job_options){300, .sites = "b"});

    uint64_t flood = sim_submit(&sim, ANN, (struct job_options){4, .count = 9, .sites = "home"}),
             bobs = sim_submit(&sim, BOB, (struct job_options){4, .sites = "home"});

    sim_advance(&sim, 1);
    sim_finish(&sim, flood);
    cr_assert_eq(sim_node_of(&sim, bobs), AT_HOME);
}

Test(site_isolation, a_listing_gives_the_turn_that_a_job_would_have_at_each_site)
{
    NodeList list;

    sim_submit(&sim, ANN, (struct job_options){300, .count = 9, .sites = "b"});
    sim_submit(&sim, BOB, (struct job_options){1, .sites = "home"});
    sim_submit(&sim, BOB, (struct job_options){4, .sites = "home"});
    core_list_nodes(sim.core, (struct viewer){ANN, "home"}, sim.now_us, &sim.arena, &list);
    cr_assert_eq(list.nodes[0]->free_gpus, 3);
    cr_assert(sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1, .sites = "home"})));
}

Test(site_isolation, a_lender_whose_users_wait_only_for_other_sites_lends_in_the_first_round)
{
    sim_submit(&sim, BOB, (struct job_options){1, .site = "b", .sites = "home"});
    cr_assert_eq(sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1})), AT_B);
}

Test(site_isolation, a_job_that_is_confined_to_one_site_loses_its_level_at_the_others)
{
    set_policy("priority");
    VEC_PUSH(b.qos, (struct qos){"normal", "", .priority = 100});
    core_set_site_rules(sim.core, "b", &b);

    struct job_options options = {4, .model = "l40", .attempts = 2};
    uint64_t first = sim_submit(&sim, CY, options), older = sim_submit(&sim, BOB, options),
             confined = sim_submit(&sim, ANN, options);

    core_restrict_to_site(sim.core, core_job(sim.core, confined), "home");
    sim_finish(&sim, first);
    cr_assert_eq(sim_node_of(&sim, older), AT_HOME);
}

Test(site_isolation, many_preemptions_at_one_site_hold_up_none_at_another)
{
    struct job_options at_b = {1, .count = 200, .sites = "b", .preemptible = true};

    VEC_PUSH(sim.rules.qos, (struct qos){"high", "", .priority = 1});
    core_set_site_rules(sim.core, "home", &sim.rules);
    sim_submit(&sim, ANN, at_b);
    at_b.site = "b";
    sim_submit(&sim, BOB, at_b);
    cr_assert_eq(sim.core->preemptors.len, 128);

    uint64_t low =
        sim_submit(&sim, ANN, (struct job_options){4, .sites = "home", .preemptible = true});

    sim_submit(&sim, CY, (struct job_options){4, .sites = "home", .qos = "high"});
    cr_assert(sim.records.items[low]->preempted);
}

Test(site_isolation, changing_the_partitions_again_and_again_leaves_nothing_behind)
{
    size_t types = sim.core->cluster.gpu_types.len;

    for (int i = 0; i < MOST_PARTITIONS; i++) {
        VEC_PUSH(b.partitions, (struct partition){"p", "a100", "", .price = i});
        if (i)
            b.partitions.items[i - 1].gpu_model = "h100";
        core_set_site_rules(sim.core, "b", &b);

        uint64_t id = sim_submit(&sim, ANN, (struct job_options){1, .sites = "b"});

        cr_assert_eq(sim.records.items[id]->terms->price, i);
    }
    cr_assert_eq(sim.core->cluster.gpu_types.len, types);
}

Test(site_isolation, new_levels_reach_a_long_queue_in_several_steps)
{
    enum {
        JOBS = 10000
    };

    set_policy("priority");

    uint64_t first = sim_submit(&sim, ANN, (struct job_options){300, .count = JOBS}),
             last = first + JOBS - 1;
    int64_t plain = key_of(first), level = sim.rules.ageing_s * SECOND_US;

    VEC_PUSH(b.qos, (struct qos){"normal", "", .priority = 1});
    core_set_site_rules(sim.core, "b", &b);
    cr_assert(key_of(first) == plain - level && key_of(last) == plain);
    core_control(sim.core, core_job(sim.core, last), ACTION__ACTION_HOLD, "ann", sim.now_us);
    b.qos.items[0].priority = 2;
    core_set_site_rules(sim.core, "b", &b);
    while (core_next_pass_us(sim.core) <= sim.now_us)
        sim_advance(&sim, 0);
    core_control(sim.core, core_job(sim.core, last), ACTION__ACTION_RELEASE, "ann", sim.now_us);
    for (uint64_t id = first; id <= last; id++)
        cr_assert_eq(key_of(id), plain - 2 * level);
}

Test(site_isolation, the_first_sites_reload_keeps_the_tags_unless_a_share_has_changed)
{
    set_policy("wfq");
    sim_submit(&sim, ANN, (struct job_options){4, .sites = "b"});

    uint64_t id = sim_submit(&sim, ANN, (struct job_options){300, .sites = "b"});
    int64_t tag = key_of(id);

    core_set_rules(sim.core, &sim.rules);
    cr_assert_eq(key_of(id), tag);
    VEC_PUSH(sim.rules.users, (struct user_rule){"user1", 2 * USUAL_SHARE});
    core_set_rules(sim.core, &sim.rules);
    cr_assert_lt(key_of(id), tag / 2);
}
