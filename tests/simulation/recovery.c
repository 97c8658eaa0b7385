/*
 * The time after the faults. At first each site keeps its last rules and loans, and every job that
 * one of its sites would run must end, whatever the others say. Only then do the operators lift all
 * restrictions, and the remaining jobs must end too.
 */
#include <inttypes.h>

#include "base/log.h"
#include "broker/service/nodes.h"
#include "tests/simulation/world.h"

static void resume_and_release(void)
{
    struct core *core = world.broker->core;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        if (*node->record->drained_by)
            nodes_set_drain(world.broker, node, NULL, NULL, clock_wall_us());
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (uint32_t i = 0; i < submission->job_count; i++)
            core_control(core, &submission->jobs[i], ACTION__ACTION_RELEASE, "", clock_wall_us());
    EACH_TASK (task)
        task->is_restored = false;
    actor_wake(&world.broker_actor, world.now_us);
}

/* Returns whether the site's first machine is sure to take the task. */
static bool site_is_open_to(const struct member_site *site, const struct task *task)
{
    const struct rule_set *rules = &site->rules[site->rules_count - 1];
    const struct loan_terms *loan =
        &site->policies[site->policy_count - 1].loans[task->owner->site->number];
    bool has_money =
        !world.was_restored && site->credit_confirmed[task->owner - world.people] >= LARGE_CREDIT;

    return task->sites >> site->number & 1 && rules_admit(rules, task) &&
           (!rules->is_prepaid || !rules->first_price || has_money) &&
           machine_has_account(site->first_machine, task->owner) &&
           (site == task->owner->site ||
            (loan_admits(loan, site->first_machine, task) && !loan->closes_minute));
}

static bool is_unfinished(const struct task *task)
{
    return task->id && core_job(world.broker->core, task->id);
}

/* Returns an unfinished task that no rule, loan or other job can hold up, or NULL. */
static const struct task *task_that_must_end(void)
{
    EACH_TASK (task) {
        const struct task *first = task->prerequisite;
        bool is_ready = is_unfinished(task);

        for (uint32_t i = 0; first && i < first->group_size; i++)
            is_ready &= !is_unfinished(first + i);
        EACH_SITE (site)
            if (is_ready && site_is_open_to(site, task))
                return task;
    }
    return NULL;
}

static void count_what_restrictions_did(const struct task *task)
{
    bool has_closed_site = false;

    EACH_SITE (site)
        has_closed_site |= task->sites >> site->number & 1 && !site_is_open_to(site, task);
    if (is_unfinished(task))
        count_event("jobs that waited until restrictions were lifted");
    else if (has_closed_site && task->starts && task->sites & (task->sites - 1))
        count_event("jobs that ran elsewhere while a site was closed to them");
}

static void lift_restrictions(void)
{
    log_line("-- all restrictions are lifted");
    EACH_TASK (task)
        count_what_restrictions_did(task);
    world.restrictions_are_lifted = true;
    EACH_SITE (site) {
        rules_invent(site);
        policy_invent(site);
    }
}

static bool anyone_is_asking(void)
{
    EACH_PERSON (person)
        if (person->call.request)
            return true;
    return false;
}

void recovery_review(void)
{
    world.current = &world.broker_actor;
    resume_and_release();
    if (!world.restrictions_are_lifted && world.broker->core->unfinished && !anyone_is_asking() &&
        !task_that_must_end())
        lift_restrictions();
    EACH_SITE (site)
        operator_repair(site->admin);
}

/* A revoked worker keeps its outcomes, but must have stopped its jobs. */
static bool machine_is_idle(const struct machine *machine)
{
    const struct worker *worker = machine->worker;

    VEC_EACH (process, machine->processes)
        if (!machine->is_revoked || (*process)->live)
            return false;
    return worker && (machine->is_revoked ||
                      (worker->registered && !worker->attempts && stagers_are_done(machine)));
}

bool recovery_is_complete(void)
{
    if (!world.broker || world.broker->core->unfinished || world.broker->core->cluster.absent)
        return false;
    EACH_MACHINE (machine)
        if (!machine_is_idle(machine))
            return false;
    EACH_SITE (site)
        operator_repair(site->admin);
    return !anyone_is_asking();
}

void recovery_give_up(void)
{
    const struct task *task = task_that_must_end();
    struct job *job = task ? core_job(world.broker->core, task->id) : NULL;
    Explanation why = EXPLANATION__INIT;

    world.current = &world.broker_actor;
    if (job && !job->run)
        core_explain(world.broker->core, job, false, clock_wall_us(), &world.arena, &why);
    for (size_t i = 0; i < why.n_lines; i++)
        log_line("%s", why.lines[i]);
    if (task)
        violation("the faults have stopped, and job %" PRIu64 " never ends, though a site is open",
                  task->id);
    violation("the faults have stopped, and the grid never comes to rest; %" PRIu64
              " jobs have not ended",
              world.broker->core->unfinished);
}
