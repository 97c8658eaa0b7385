/*
 * Checks each attempt against what its user allowed and what its site's operator wrote: once when
 * the broker commits it, and again when a node launches it.
 */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "broker/db/submissions.h"
#include "tests/simulation/world.h"

#define MINUTE_US (60 * SECOND_US)

struct dispatch *dispatch_find(uint64_t job_id, uint64_t epoch, uint32_t serial)
{
    for (size_t i = world.dispatches.len; i-- > 0;) {
        struct dispatch *each = world.dispatches.items[i];

        if (each->id.job_id == job_id && each->id.epoch == epoch && each->id.serial == serial)
            return each;
    }
    return NULL;
}

/* The job's user may not have been told its id yet, so the task is found by the job's comment. */
static struct task *task_of(const struct job *job)
{
    struct stored_submission stored;
    struct arena arena = {0};

    EACH_TASK (task)
        if (task->id == job->id)
            return task;
    if (!submission_of_job(world.broker->store, &arena, job->id, &stored))
        violation("job %" PRIu64 " is dispatched, and is not in the store", job->id);

    const JobSpec *spec = submission_spec(world.broker->store, &arena, &stored, job->id);
    uint64_t number =
        strtoul(spec->comment, NULL, 10) + (spec->n_array ? job->id - job->submission->id : 0);

    arena_free(&arena);
    return &world.tasks[number];
}

/* A site's max_time is the limit of a job that has none of its own. */
static uint32_t time_limit_s(const struct dispatch *dispatch)
{
    const struct task *task = dispatch->task;

    return task->limit_s || task->is_high ? task->limit_s : dispatch->rules->most_time_s;
}

static void check_rules(const struct dispatch *dispatch, const Terms *terms)
{
    const struct member_site *site = dispatch->machine->site;
    const struct rule_set *rules = dispatch->rules;
    const struct task *task = dispatch->task;
    uint64_t id = dispatch->id.job_id;
    uint32_t running = 0, gpus = 0;

    VEC_EACH (each, world.dispatches) {
        const struct task *other = (*each)->task;
        bool counts = (*each)->is_running && (*each)->machine->site == site &&
                      other->owner == task->owner && !other->is_high && !task->is_high;

        running += counts;
        gpus += counts && task->gpus ? other->gpus : 0;
    }
    if (!rules_admit(rules, task))
        violation("job %" PRIu64 " starts at site %s, whose rules refuse it", id, site->name);
    if ((rules->most_running && running > rules->most_running) ||
        (rules->most_gpus && gpus > rules->most_gpus))
        violation("%s runs more at site %s than its QoS allows", task->owner->actor.name,
                  site->name);
    if (running && running == rules->most_running)
        count_event("jobs started at a limit of their site");
    if (terms->price != rules_price(rules, dispatch->machine) ||
        terms->gpu_equivalents < task->gpus)
        violation("job %" PRIu64 " does not get the price of site %s", id, site->name);
    if (rules->is_prepaid && terms->price && !site->credit_sent[task->owner - world.people])
        violation("job %" PRIu64 " starts at site %s, which gave it no credit", id, site->name);
    if (rules->is_prepaid && terms->price)
        count_event("jobs started on prepaid credit");
}

static bool hours_admit(const struct loan_terms *loan, const struct dispatch *dispatch,
                        int64_t now_us)
{
    int64_t of_day_us = now_us % (24 * HOUR_US), closes_us = loan->closes_minute * MINUTE_US;
    int64_t limit_us = time_limit_s(dispatch) * SECOND_US;

    return of_day_us >= loan->opens_minute * MINUTE_US && of_day_us < closes_us &&
           (dispatch->task->is_preemptible || (limit_us && of_day_us + limit_us <= closes_us));
}

static void check_loan(const struct dispatch *dispatch, const struct loan_terms *loan)
{
    const struct task *task = dispatch->task;
    uint32_t gpus = 0;

    VEC_EACH (each, world.dispatches)
        if ((*each)->is_running && (*each)->machine == dispatch->machine && task->gpus &&
            (*each)->task->owner->site == task->owner->site)
            gpus += (*each)->task->gpus;
    if (!loan_admits(loan, dispatch->machine, task) || (loan->gpus && gpus > loan->gpus) ||
        (loan->closes_minute && !hours_admit(loan, dispatch, clock_wall_us())))
        violation("job %" PRIu64 " is sent to %s, and no loan covers that", dispatch->id.job_id,
                  dispatch->machine->actor.name);
    if (loan->closes_minute)
        count_event("jobs started on a loan with hours");
    if (loan->gpus || loan->only_machine || loan->only_user || loan->is_for_preemptible)
        count_event("jobs started on a loan with terms");
}

static void check_dispatch(const struct dispatch *dispatch)
{
    const struct machine *machine = dispatch->machine;
    const struct member_site *site = machine->site, *home = dispatch->task->owner->site;
    const struct policy_version *policy = policy_in_force(site);
    uint64_t id = dispatch->id.job_id;

    log_line("job %" PRIu64 " of %s goes to %s at site %s, as attempt %u", id,
             dispatch->task->owner->actor.name, machine->actor.name, site->name,
             dispatch->id.serial);
    if (!(dispatch->task->sites >> site->number & 1))
        violation("job %" PRIu64 " is sent to site %s, which its user did not allow", id,
                  site->name);
    if (policy->revoked >> (machine - world.machines) & 1)
        violation("job %" PRIu64 " is sent to %s, which is revoked", id, machine->actor.name);
    check_rules(dispatch, core_job(world.broker->core, id)->run->record->terms);
    if (site != home)
        check_loan(dispatch, &policy->loans[home->number]);
}

static void note_running(const struct machine *machine, const struct run *run)
{
    struct dispatch *dispatch =
        dispatch_find(run->job->id, run->record->epoch, run->record->serial);

    if (!dispatch) {
        dispatch = arena_alloc(&world.arena, sizeof(*dispatch));
        *dispatch = (struct dispatch){attempt_id_of(run->job->id, run->record), task_of(run->job),
                                      machine, rules_in_force(machine->site)};
        VEC_PUSH(world.dispatches, dispatch);
    }
    dispatch->is_running = true;
}

/*
 * An attempt counts against limits while the broker has it out, and also while it really runs,
 * unless an operator or a restore has made the broker forget it.
 */
void dispatches_note(void)
{
    size_t known = world.dispatches.len;

    VEC_EACH (dispatch, world.dispatches)
        (*dispatch)->is_running = false;
    EACH_MACHINE (machine) {
        const struct node *node = cluster_node(&world.broker->core->cluster, machine->node_id);
        const struct allocation *allocation;

        DL_FOREACH (node ? node->allocations : NULL, allocation)
            note_running(machine, allocation->run);
        VEC_EACH (process, machine->processes)
            (*process)->dispatch->is_running |= (*process)->live && !(*process)->frozen_since_us &&
                                                !(*process)->task->was_declared_lost &&
                                                !world.was_restored;
    }
    for (size_t i = known; i < world.dispatches.len; i++)
        check_dispatch(world.dispatches.items[i]);
}

/* A broker stops nothing while it makes no pass: just after its start, or while its disk is full.
 */
void check_withdrawn_loans(void)
{
    if (!world.broker || world.now_us < world.broker_actor.disk_full_until_us + 10 * SECOND_US ||
        world.broker->core->startup_grace_until_us || world.broker_actor.wake_us <= world.now_us)
        return;
    VEC_EACH (each, world.dispatches) {
        const struct member_site *site = (*each)->machine->site, *home = (*each)->task->owner->site;
        const struct job *job =
            (*each)->is_running && site != home
                ? core_attempt(world.broker->core, (*each)->machine->node_id, &(*each)->id)
                : NULL;

        if (job && job->run->state == RUN_RUNNING &&
            !policy_in_force(site)->loans[home->number].is_given)
            violation("job %" PRIu64 " goes on at site %s, which has withdrawn its loan", job->id,
                      site->name);
    }
}

static bool has_variable(const LaunchSpec *spec, const char *variable)
{
    return memmem(spec->environment.data, spec->environment.len, variable, strlen(variable));
}

void check_launch(const struct machine *machine, const struct job_process *process,
                  const LaunchSpec *spec)
{
    const struct dispatch *dispatch = process->dispatch;
    const struct task *task = process->task;

    if (!dispatch || dispatch->task != task || dispatch->machine != machine)
        violation("%s launches job %" PRIu64 ", and the broker has not saved that",
                  machine->actor.name, spec->job_id);
    if (spec->time_limit_s != time_limit_s(dispatch))
        violation("job %" PRIu64 " has a time limit that is neither its own nor its site's",
                  spec->job_id);
    if (!has_variable(spec, "PASSED=" SECRET) ||
        has_variable(spec, "INHERITED=" SECRET) == task->is_portable)
        violation("job %" PRIu64 " gets the wrong variables", spec->job_id);
    if (task->files &&
        !(spec->in_copy && blob_equal(disk_read(spec->copy), key_blob(task->files->index.bytes))))
        violation("job %" PRIu64 " starts without its files", spec->job_id);
    if (task->files)
        count_event("jobs started with their files");
    if (machine->site != task->owner->site)
        count_event("jobs started on loan");
    else if (task->sites != 1U << machine->site->number)
        count_event("jobs started at their own site among several");
}
