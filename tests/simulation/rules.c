/* Makes up random rules and jobs that use them, and checks that the broker keeps to the rules. */
#include <inttypes.h>

#include "broker/core/fit/accounts.h"
#include "broker/core/queue/policy.h"
#include "broker/core/search/search.h"
#include "proto/model/cost.h"
#include "tests/simulation/world.h"

static void choose_what_may_change(struct rules *rules)
{
    static const char *const policies[] = {"ordinal",    "ordinal", "ordinal-gpus", "fcfs",
                                           "sjf",        "edf",     "priority",     "round-robin",
                                           "fair-share", "wfq"};
    static const char *const placements[] = {"min-min",     "qos-min-min", "balanced-min-min",
                                             "ga-adaptive", "ga-linear",   "ga-quantum"};

    rules->policy = policy_named(policies[chance_below(ARRAY_LEN(policies))]);
    rules->backfill = (enum backfill)chance_below(3);
    rules->placement = placement_named(placements[chance_below(ARRAY_LEN(placements))]);
    rules->partitions.items[0].price = chance_below(100 * MONEY_UNIT);
}

void rules_invent(void)
{
    struct rules *rules = &world.config.rules;

    VEC_PUSH(rules->partitions, (struct partition){"all", "", "", .cpus_per_gpu = chance_below(3)});
    VEC_PUSH(rules->qos, (struct qos){"normal", "", .max_running_per_user = chance_below(4)});
    VEC_PUSH(rules->qos, (struct qos){"high", "", .priority = 1});
    rules->default_qos = "normal";
    rules->preempt_grace_s = 1 + chance_below(20);
    choose_what_may_change(rules);
}

void rules_change(void)
{
    choose_what_may_change(&world.config.rules);
    if (!world.broker)
        return;
    world.broker->config = world.config;
    core_set_site_rules(world.broker->core, "home", &world.broker->config.rules);
    core_set_rules(world.broker->core, &world.broker->config.rules);
    actor_wake(&world.broker_actor, world.now_us);
    count_event("reloads");
}

const struct task *rules_apply_to(JobSpec *spec)
{
    const struct task *earlier = &world.tasks[chance_below(world.task_count)];

    spec->resources->qos = chance_below(4) ? "" : "high";
    spec->resources->preemptible = chance_below(2) != 0;
    spec->nice = (int32_t)chance_below(2);
    spec->throttle = chance_below(3);
    spec->name = chance_below(2) ? "learned" : "";
    if (!earlier->id || chance_below(4))
        return NULL;

    ARENA_NEW(&world.arena, Dependency, dependency, DEPENDENCY__INIT);

    dependency->kind = DEPENDENCY_KIND__DEPENDENCY_AFTERANY;
    dependency->job_id = earlier->id;
    spec->dependencies = arena_copy(&world.arena, &dependency, sizeof(Dependency *));
    spec->n_dependencies = 1;
    return earlier;
}

void check_prerequisite(const struct task *task)
{
    const struct task *first = task->prerequisite;

    /* If the broker crashed just after it sent this job, `final_state` may be out of date. */
    for (uint32_t i = 0; first && !world.was_restored && i < first->group_size; i++)
        if (world.broker ? first[i].final_state == JOB_STATE__PENDING
                         : first[i].live && !first[i].was_declared_lost)
            violation("job %" PRIu64 " starts before job %" PRIu64 " has ended", task->id,
                      first[i].id);
    if (first)
        count_event("jobs that had waited for others");
}

/* A restored broker can find more jobs running than it would have started, so it is exempt. */
void check_limits(void)
{
    const struct core *core = world.broker->core;
    const struct qos *normal = rules_qos(core->rules, "normal");

    if (world.was_restored)
        return;
    TREE_EACH (user, &core->queue.users, struct user, in_queue) {
        uint32_t running = 0;

        TREE_EACH (job, &user->running, struct job, in_user)
            running += !*job->request->wanted->qos;
        if (normal->max_running_per_user && running > normal->max_running_per_user)
            violation("%s runs more jobs than the QoS allows", user->name);
    }
    TREE_EACH (submission, &core->submissions, struct submission, in_core) {
        uint32_t running = 0;

        for (uint32_t i = 0; i < submission->job_count; i++)
            running += submission->jobs[i].run != NULL;
        if (submission->throttle && running > submission->throttle)
            violation("array %" PRIu64 " runs more tasks than it allows", submission->id);
    }
}

static int64_t cost_in(struct arena *arena, int table)
{
    int64_t cost = 0;

    for (struct scan at = scan_from(world.broker->store, table, (struct key){0}); scan_next(&at);) {
        const JobRecord *attempt =
            table == TABLE_HISTORY
                ? ((HistoryRecord *)scan_load(&at, arena, &history_record__descriptor))->record
                : scan_load(&at, arena, &job_record__descriptor);

        if (attempt->state == JOB_STATE__NODE_FAIL && cost_until(attempt, NEVER_US))
            violation("a node's failure is charged for");
        if (attempt->state == JOB_STATE__PREEMPTED)
            count_event("preemptions");
        cost += cost_until(attempt, NEVER_US);
    }
    return cost;
}

void check_ledger(void)
{
    struct arena arena = {0};
    int64_t cost = cost_in(&arena, TABLE_JOBS) + cost_in(&arena, TABLE_ATTEMPTS) +
                   cost_in(&arena, TABLE_HISTORY);
    int64_t charged = 0, owed = 0;

    for (struct scan at = scan_from(world.broker->store, TABLE_LEDGER, (struct key){0});
         scan_next(&at);)
        charged -= ((LedgerEntry *)scan_load(&at, &arena, &ledger_entry__descriptor))->amount;
    TREE_EACH (account, &world.broker->core->accounts, struct billing_account, in_core)
        owed += billing_account_accruing(account, INT64_MAX / 2) - account->balance;
    if (charged != cost || owed != cost)
        violation("the attempts cost %" PRId64 ", the ledger has %" PRId64
                  " and the accounts %" PRId64,
                  cost, charged, owed);
    arena_free(&arena);
}
