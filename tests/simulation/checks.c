/* The invariants, checked against what really ran and what the broker has committed. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "proto/model/cost.h"
#include "tests/simulation/world.h"

/* The worker may miss a foreign process that began within this long of a job's start. */
#define FOREIGN_NOTICE_US (2 * SECOND_US)

/* A restored broker never learns what a node ran that has been revoked since. */
static bool may_be_unreported(const struct task *task)
{
    VEC_EACH (each, world.dispatches)
        if (world.was_restored && (*each)->task == task && (*each)->machine->is_revoked)
            return true;
    return false;
}

static void check_prerequisite(const struct task *task)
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

void check_start(const struct machine *machine, const struct job_process *process)
{
    uint64_t id = process->status.control.id.job_id, cpus = process->cpus,
             mem_mib = process->mem_mib;

    check_prerequisite(process->task);
    if (process->task->live)
        violation("job %" PRIu64 " has two live attempts", id);
    if (process->task->starts >= process->task->max_attempts && !may_be_unreported(process->task))
        violation("job %" PRIu64 " starts more often than its user allowed", id);
    VEC_EACH (other, machine->processes) {
        if (!(*other)->live)
            continue;
        if ((*other)->gpus & process->gpus)
            violation("jobs %" PRIu64 " and %" PRIu64 " share a GPU", id,
                      (*other)->status.control.id.job_id);
        cpus += (*other)->cpus;
        mem_mib += (*other)->mem_mib;
    }
    /* A job that was placed before a reboot may be sent again after it. */
    if (cpus > machine->cpus || mem_mib > MACHINE_MEM_MIB)
        violation("job %" PRIu64 " overfills %s", id, machine->actor.name);
    for (uint32_t i = 0; machine->has_driver && i < machine->gpu_count; i++)
        if (process->gpus >> i & 1 && world.now_us < machine->foreign_until_us[i] &&
            world.now_us > machine->foreign_from_us[i] + FOREIGN_NOTICE_US)
            violation("job %" PRIu64 " starts on a GPU that is in foreign use", id);
}

void check_thaw(const struct job_process *process)
{
    uint64_t id = process->status.control.id.job_id;

    if (process->task->live)
        violation("job %" PRIu64 " has two live attempts, since a frozen one goes on", id);
    /*
     * A restored broker never learns of a later attempt that was lost, if its backup lacks the job.
     */
    if (process->task->starts > process->start_number &&
        (!process->task->may_be_gone || process->task->ran_to_its_end))
        violation("a frozen attempt of job %" PRIu64 " goes on after a later one has started", id);
}

static const JobRecord *saved_record(struct arena *arena, uint64_t id)
{
    struct store *store = world.broker->store;
    const JobRecord *record =
        store_load(store, TABLE_JOBS, key_of_id(id), arena, &job_record__descriptor);
    const HistoryRecord *history = record ? NULL
                                          : store_load(store, TABLE_HISTORY, key_of_id(id), arena,
                                                       &history_record__descriptor);

    return history ? history->record : record;
}

static void check_task(struct task *task)
{
    struct arena arena = {0};
    const struct job *job = core_job(world.broker->core, task->id);

    if (job && job->run && task->is_restored &&
        job->run->record->epoch == world.broker->core->epoch)
        violation("job %" PRIu64 " starts from a backup, and nobody has released it", task->id);
    if (job) {
        if (task->final_state != JOB_STATE__PENDING)
            violation("job %" PRIu64 " has come back after its end", task->id);
        return;
    }
    if (task->final_state != JOB_STATE__PENDING)
        return;

    const JobRecord *record = saved_record(&arena, task->id);

    if (record && job_state_is_final(record->state))
        task->final_state = record->state;
    else if (record || !task->may_be_gone)
        violation("job %" PRIu64 " was acknowledged, and is lost", task->id);
    arena_free(&arena);
}

/* A restored broker can find more jobs running than it would have started, so it is exempt. */
static void check_throttles(void)
{
    TREE_EACH (submission, &world.broker->core->submissions, struct submission, in_core) {
        uint32_t running = 0;

        for (uint32_t i = 0; i < submission->job_count; i++)
            running += submission->jobs[i].run != NULL;
        if (submission->throttle && running > submission->throttle && !world.was_restored)
            violation("array %" PRIu64 " runs more tasks than it allows", submission->id);
    }
}

/* A submission that was never acknowledged, or that a backup may lack, may or may not hold them. */
static void check_holds(const struct file_set *files)
{
    int least = 0, most = 0, holds = filestore_holds(files);

    EACH_TASK (first) {
        bool is_unfinished = false;

        if (first->files != files || !first->starts_submission)
            continue;
        for (uint32_t i = 0; i < first->group_size; i++)
            is_unfinished |= first[i].final_state == JOB_STATE__PENDING;
        least += is_unfinished && !first->may_be_gone;
        most += is_unfinished || !first->id;
    }
    if (holds < least)
        violation("%d unfinished submissions need some files, and %d hold them", least, holds);
    if (holds > (world.broker->core->unfinished ? most : 0))
        violation("a hold on files outlives its jobs");
}

void check_broker(void)
{
    EACH_TASK (task)
        if (task->id)
            check_task(task);
    check_throttles();
    for (const struct person *user = world.people; user < world.people + MOST_USERS; user++)
        for (size_t i = 0; i < FILE_SETS_PER_USER; i++)
            check_holds(&user->file_sets[i]);
    TREE_EACH (node, &world.broker->core->cluster.nodes, struct node, in_cluster) {
        int64_t cpus = node->inventory->cpus;
        const struct allocation *allocation;

        DL_FOREACH (node->allocations, allocation)
            cpus -= allocation->run->record->cpus;
        if (cpus != node->free_cpus || node_free_gpus(node) < 0)
            violation("the broker's count of what is free on %s is wrong", node->name);
    }
}

static bool node_has_failed(const JobRecord *record)
{
    EACH_MACHINE (each)
        if (each->node_id == record->node_id)
            return each->boots > 0 || each->is_revoked;
    return false;
}

/*
 * A broker cannot give out the files of a job that its backup lacks. A restore can also lose a
 * sealing key that a user has seen, and that has not reached the site's workers.
 */
static bool could_not_start(const struct task *task, const JobRecord *record)
{
    return strstr(record->reason, "no account") ||
           (task->files && task->may_be_gone && strstr(record->reason, "could not be started")) ||
           (world.was_restored && strstr(record->reason, "not sealed with a key"));
}

static bool has_lost_its_loan(const struct task *task, const JobRecord *record)
{
    const struct member_site *site =
        dispatch_find(task->id, record->epoch, record->serial)->machine->site;

    for (uint32_t i = 0; site != task->owner->site && i < site->policy_count; i++)
        if (!site->policies[i].loans[task->owner->site->number].is_given)
            return true;
    return false;
}

static bool has_its_cause(const struct task *task, const JobRecord *record)
{
    switch (record->state) {
    case JOB_STATE__COMPLETED:
        return task->ran_to_its_end && task->exit_code == 0;
    case JOB_STATE__FAILED:
        return task->ran_to_its_end ? task->exit_code != 0 : could_not_start(task, record);
    case JOB_STATE__CANCELLED:
        return task->was_cancelled || task->was_declared_lost;
    case JOB_STATE__PREEMPTED:
        return (task->is_preemptible || has_lost_its_loan(task, record)) &&
               (record->attempts == task->max_attempts || task->may_be_gone ||
                task->was_declared_lost);
    case JOB_STATE__NODE_FAIL:
        return task->was_harmed || task->was_declared_lost || task->may_be_gone ||
               node_has_failed(record) || strstr(record->reason, "hardware fault") ||
               strstr(record->reason, "the driver hangs");
    default:
        return record->state == JOB_STATE__TIMEOUT && task->starts;
    }
}

/* The clocks of the broker and the nodes run up to 2% fast or slow. */
static void check_billed_time(const struct task *task, const JobRecord *record, struct arena *arena)
{
    int64_t last_us = attempt_ran_us(record, NEVER_US);
    int64_t billed_us = record->free_of_charge ? 0 : last_us;

    for (struct scan at = scan_prefix(world.broker->store, TABLE_ATTEMPTS, key_of_id(task->id));
         scan_next(&at);) {
        const JobRecord *attempt = scan_load(&at, arena, &job_record__descriptor);

        billed_us += attempt_billable_us(attempt, NEVER_US);
    }
    if (billed_us > task->ran_us)
        violation("job %" PRIu64 " is billed for %" PRId64 " us, and ran for %" PRId64, task->id,
                  billed_us, task->ran_us);
    if (record->state == JOB_STATE__COMPLETED && last_us < task->run_us * 95 / 100)
        violation("job %" PRIu64 " is billed for less time than it ran", task->id);
    if (record->terms && record->terms->time_limit_s &&
        last_us > record->terms->time_limit_s * SECOND_US)
        violation("job %" PRIu64 " is billed for more than its limit", task->id);
}

/*
 * A node that is revoked or declared lost need send nothing. A broker that keeps finished jobs for
 * only a minute may prune one before its outputs come, and then tells the user that the job is
 * gone.
 */
static void check_outputs(const struct task *task, const JobRecord *record)
{
    const struct dispatch *last = dispatch_find(task->id, record->epoch, record->serial);

    if (!task->has_outputs || !last || !last->has_started || last->machine->is_revoked ||
        task->was_declared_lost ||
        !(record->has_outputs || record->exited || record->state == JOB_STATE__TIMEOUT))
        return;
    if (!record->has_outputs || (!world.keep_s && !filestore_has_outputs(&last->id)))
        violation("the outputs of job %" PRIu64 " never arrive, and nothing says why", task->id);
}

void check_outcomes(void)
{
    EACH_TASK (task) {
        struct arena arena = {0};
        const JobRecord *record = task->id ? saved_record(&arena, task->id) : NULL;

        if (task->id && !record &&
            (!task->may_be_gone ||
             (task->starts && task->max_attempts == 1 && !may_be_unreported(task))))
            violation("job %" PRIu64 " has no record", task->id);
        if (record && (record->state != task->final_state || !has_its_cause(task, record)))
            violation("job %" PRIu64 " ended as %s (%s), which is not what happened", task->id,
                      job_state_name(record->state), record->reason);
        if (record && record->ended_us < record->started_us)
            violation("job %" PRIu64 " ended before it started", task->id);
        if (record) {
            check_billed_time(task, record, &arena);
            check_outputs(task, record);
            count_event(job_state_name(record->state));
        }
        if (task->starts > 1)
            count_event("jobs that started again");
        if (record && task->may_be_gone)
            count_event("jobs learned from their nodes");
        arena_free(&arena);
    }
}
