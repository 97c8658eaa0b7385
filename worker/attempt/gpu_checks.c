#include "worker/attempt/gpu_checks.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"

/* A GPU must stay lost this long before its job is stopped, so that a glitch ends no long job. */
#define LASTING_FAULT_US (3 * SECOND_US)

/* What find_problem looks for. Each level includes the ones before it. */
enum gpu_problem {
    PROBLEM_LOST,       /* a fault that no running job survives */
    PROBLEM_FAULTY,     /* any fault */
    PROBLEM_FOREIGN_USE /* a process outside the queue */
};

/* Returns whether one of the attempt's GPUs has such a problem, and describes it in `cause`. */
static bool find_problem(const struct worker *worker, const struct attempt *attempt,
                         enum gpu_problem level, struct error *cause)
{
    const JobRecord *allocation = attempt_allocation(attempt);

    for (size_t i = 0; i < allocation->n_gpu_uuids; i++) {
        const char *uuid = allocation->gpu_uuids[i];
        const struct gpu *gpu = gpus_find(&worker->gpus, uuid);

        if (!gpu || gpu->probed->is_lost || (level >= PROBLEM_FAULTY && *gpu->probed->fault))
            error_set(cause, "hardware fault on node %s: GPU %s failed (%s)",
                      worker_node_name(worker), uuid,
                      gpu ? gpu->probed->fault : GPU_VANISHED_FAULT);
        else if (level == PROBLEM_FOREIGN_USE && gpu->condition->n_foreign)
            error_set(cause, "GPU %s is in use outside the queue", uuid);
        else
            continue;
        return true;
    }
    return false;
}

enum attempt_event gpu_checks_begin(struct worker *worker, struct attempt *attempt)
{
    if (!attempt_allocation(attempt)->n_gpu_uuids || !worker->gpus.uses_driver)
        return EVENT_GPUS_USABLE;
    attempt->gpus.awaited_round = gpus_request_round(&worker->gpus, false);
    return EVENT_NONE;
}

static bool has_gpu_job(const struct worker *worker)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state < ATTEMPT_ENDED && attempt_allocation(attempt)->n_gpu_uuids)
            return true;
    return false;
}

int64_t gpu_checks_ask(struct worker *worker, int64_t interval_us)
{
    struct gpus *gpus = &worker->gpus;

    if (gpus->is_drained && !has_gpu_job(worker) && gpus_close_driver(gpus))
        return NEVER_US;
    return gpus_ask(gpus, interval_us);
}

static struct gpu_owner find_owner(void *context, const char *uuid)
{
    const struct worker *worker = context;
    const struct attempt *attempt;
    struct gpu_owner owner = {0};

    DL_FOREACH (worker->attempts, attempt) {
        const JobRecord *allocation = attempt_allocation(attempt);

        for (size_t i = 0; attempt->supervisor && i < allocation->n_gpu_uuids; i++)
            if (attempt->state == ATTEMPT_RUNNING && strcmp(allocation->gpu_uuids[i], uuid) == 0)
                owner = (struct gpu_owner){true, attempt->supervisor->pid};
    }
    return owner;
}

bool gpu_checks_receive(struct worker *worker)
{
    return gpus_receive(&worker->gpus, &worker->inventory, find_owner, worker,
                        &worker->health.must_report);
}

static enum attempt_event check_before_start(const struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (attempt->gpus.awaited_round > worker->gpus.rounds_answered)
        return EVENT_NONE;
    if (*health_fault(worker))
        error_set(&cause, "%s", health_fault(worker));
    else if (attempt->gpus.version != worker->gpus.version)
        error_set(&cause, "the node's GPUs have changed");
    else if (!find_problem(worker, attempt, PROBLEM_FOREIGN_USE, &cause))
        return EVENT_GPUS_USABLE;
    attempt_set_end_reason(attempt, END_REASON__END_REASON_NOT_STARTED, "%s", cause.text);
    return EVENT_ENDED;
}

/* A figure for the job is unknown, and so negative, if it is unknown for any of its GPUs. */
static void sample_gpu_use(const struct worker *worker, struct attempt *attempt)
{
    const JobRecord *allocation = attempt_allocation(attempt);
    int64_t mem_mib = 0, percent = 0;
    Usage *usage = &attempt->usage;

    for (size_t i = 0; i < allocation->n_gpu_uuids; i++) {
        const struct gpu *gpu = gpus_find(&worker->gpus, allocation->gpu_uuids[i]);

        mem_mib = mem_mib < 0 || gpu->job_mib < 0 ? -1 : mem_mib + gpu->job_mib;
        percent = percent < 0 || gpu->probed->percent < 0 ? -1 : percent + gpu->probed->percent;
    }
    usage->gpu_mem_mib = mem_mib;
    usage->gpu_percent = percent < 0 ? -1 : percent / (int64_t)MAX(allocation->n_gpu_uuids, 1);

    struct status_gpu_use *totals = &attempt->supervisor->status->gpu_use;

    totals->peak_mib = MAX(totals->peak_mib, mem_mib);
    totals->memory_samples += mem_mib >= 0;
    totals->percent_sum += MAX(usage->gpu_percent, 0);
    totals->percent_samples += percent >= 0;
}

static void check_while_running(const struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (!find_problem(worker, attempt, PROBLEM_LOST, &cause)) {
        attempt->gpus.lost_since_us = 0;
        sample_gpu_use(worker, attempt);
    } else if (!attempt->gpus.lost_since_us) {
        attempt->gpus.lost_since_us = clock_steady_us();
    } else if (clock_steady_us() >= attempt->gpus.lost_since_us + LASTING_FAULT_US) {
        supervisor_stop(attempt->supervisor, STATUS_INTERRUPTED, cause.text, 0);
    }
}

/* If the driver or a GPU is faulty, the job's failure counts as the node's, and it may requeue. */
static void check_after_failure(const struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (*worker->gpus.driver_fault.text)
        attempt_set_end_reason(attempt, END_REASON__END_REASON_LOST, "%s, while on node %s %s",
                               attempt->reason, worker_node_name(worker),
                               worker->gpus.driver_fault.text);
    else if (worker->gpus.uses_driver && find_problem(worker, attempt, PROBLEM_FAULTY, &cause))
        attempt_set_end_reason(attempt, END_REASON__END_REASON_LOST, "%s", cause.text);
    else
        return;
    attempt->gpus.awaited_round = 0;
}

enum attempt_event gpu_checks_apply(struct worker *worker, struct attempt *attempt)
{
    bool driver_works = worker->gpus.uses_driver && !*worker->gpus.driver_fault.text;

    if (!attempt_allocation(attempt)->n_gpu_uuids)
        return EVENT_NONE;
    if (attempt->state == ATTEMPT_CHECKING_GPUS)
        return check_before_start(worker, attempt);
    if (attempt->state == ATTEMPT_CLEANING_UP && attempt->gpus.awaited_round)
        check_after_failure(worker, attempt);
    else if (!driver_works)
        attempt->usage.gpu_mem_mib = attempt->usage.gpu_percent = -1;
    else if (attempt->state == ATTEMPT_RUNNING)
        check_while_running(worker, attempt);
    return EVENT_NONE;
}
