#include "worker/attempt/gpu_checks.h"

#include <string.h>
#include <utlist.h>

#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"

/* A moment's glitch must not end a week's training. */
#define LASTING_FAULT_US (3 * SECOND_US)

static const JobRecord *start_of(const struct attempt *attempt)
{
    static const JobRecord none = JOB_RECORD__INIT;

    return attempt->record ? attempt->record->attempt_report->record : &none;
}

static struct gpu_owners gpu_owners(void *context, const char *uuid)
{
    const struct worker *worker = context;
    const struct attempt *attempt;
    struct gpu_owners found = {0};

    DL_FOREACH (worker->attempts, attempt) {
        const JobRecord *start = start_of(attempt);

        for (size_t i = 0; attempt->supervisor && i < start->n_gpu_uuids; i++)
            if (attempt->state == ATTEMPT_RUNNING && strcmp(start->gpu_uuids[i], uuid) == 0)
                found = (struct gpu_owners){true, attempt->supervisor->pid};
    }
    return found;
}

/* Each of these includes the ones before it. */
enum trouble {
    TROUBLE_LOST,
    TROUBLE_FAULTY,
    TROUBLE_TAKEN
};

/* Says in `cause` what is wrong with the first of its GPUs that has such trouble. */
static bool find_trouble(const struct worker *worker, const struct attempt *attempt,
                         enum trouble sought, struct error *cause)
{
    const JobRecord *start = start_of(attempt);

    for (size_t i = 0; i < start->n_gpu_uuids; i++) {
        const struct gpu *gpu = gpus_find(&worker->gpus, start->gpu_uuids[i]);

        if (!gpu || gpu->probed->is_lost || (sought >= TROUBLE_FAULTY && *gpu->probed->fault))
            error_set(cause, "hardware fault on node %s: GPU %s failed (%s)",
                      worker->member.identity.holder->name, start->gpu_uuids[i],
                      gpu ? gpu->probed->fault : "it has vanished from the driver");
        else if (sought == TROUBLE_TAKEN && gpu->condition->n_foreign)
            error_set(cause, "GPU %s is in use outside the queue", start->gpu_uuids[i]);
        else
            continue;
        return true;
    }
    return false;
}

static void check_before_start(struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (attempt->gpus.round > worker->gpus.rounds_answered)
        return;
    if (*health_fault(worker)) {
        error_set(&cause, "%s", health_fault(worker));
    } else if (attempt->gpus.version != worker->gpus.version) {
        error_set(&cause, "the node's GPUs have changed");
    } else if (!find_trouble(worker, attempt, TROUBLE_TAKEN, &cause)) {
        attempt_step(&attempt->state, EVENT_GPUS_SOUND);
        return;
    }
    attempt_explain(attempt, END_REASON__END_REASON_NOT_STARTED, "%s", cause.text);
    attempt_end(worker, attempt);
}

static void sample(const struct worker *worker, struct attempt *attempt)
{
    const JobRecord *start = start_of(attempt);
    int64_t mem_mib = 0, percent = 0;
    Usage *usage = &attempt->usage;

    for (size_t i = 0; i < start->n_gpu_uuids; i++) {
        const struct gpu *gpu = gpus_find(&worker->gpus, start->gpu_uuids[i]);

        mem_mib = mem_mib < 0 || gpu->job_mib < 0 ? -1 : mem_mib + gpu->job_mib;
        percent = percent < 0 || gpu->probed->percent < 0 ? -1 : percent + gpu->probed->percent;
    }
    usage->gpu_mem_mib = mem_mib;
    usage->gpu_percent = percent < 0 ? -1 : percent / (int64_t)MAX(start->n_gpu_uuids, 1);

    struct status_gpu_use *so_far = &attempt->supervisor->status->gpu_use;

    so_far->peak_mib = MAX(so_far->peak_mib, mem_mib);
    so_far->memory_samples += mem_mib >= 0;
    so_far->percent_sum += MAX(usage->gpu_percent, 0);
    so_far->percent_samples += percent >= 0;
}

static void check_while_running(struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (!find_trouble(worker, attempt, TROUBLE_LOST, &cause)) {
        attempt->gpus.faulty_since_us = 0;
        sample(worker, attempt);
    } else if (!attempt->gpus.faulty_since_us) {
        attempt->gpus.faulty_since_us = clock_steady_us();
    } else if (clock_steady_us() >= attempt->gpus.faulty_since_us + LASTING_FAULT_US) {
        supervisor_stop(attempt->supervisor, STATUS_INTERRUPTED, cause.text, 0);
    }
}

static void check_after_failure(const struct worker *worker, struct attempt *attempt)
{
    struct error cause;

    if (*worker->gpus.driver_fault.text)
        attempt_explain(attempt, END_REASON__END_REASON_LOST, "%s, while on node %s %s",
                        attempt->reason, worker->member.identity.holder->name,
                        worker->gpus.driver_fault.text);
    else if (worker->gpus.uses_driver && find_trouble(worker, attempt, TROUBLE_FAULTY, &cause))
        attempt_explain(attempt, END_REASON__END_REASON_LOST, "%s", cause.text);
    else
        return;
    attempt->gpus.round = 0;
}

static bool has_gpu_job(const struct worker *worker)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state < ATTEMPT_ENDED && start_of(attempt)->n_gpu_uuids)
            return true;
    return false;
}

int64_t gpu_checks_ask(struct worker *worker, int64_t interval_us)
{
    struct gpus *gpus = &worker->gpus;

    return gpus->is_drained && !has_gpu_job(worker) && gpus_release(gpus)
               ? NEVER_US
               : gpus_ask(gpus, interval_us);
}

void gpu_checks_hear(struct worker *worker)
{
    struct attempt *attempt;

    if (!gpus_hear(&worker->gpus, &worker->inventory, gpu_owners, worker, &worker->health.has_news))
        return;

    bool driver_works = worker->gpus.uses_driver && !*worker->gpus.driver_fault.text;

    DL_FOREACH (worker->attempts, attempt) {
        if (!start_of(attempt)->n_gpu_uuids)
            continue;
        if (attempt->state == ATTEMPT_CHECKING)
            check_before_start(worker, attempt);
        else if (attempt->state == ATTEMPT_CLEARING && attempt->gpus.round)
            check_after_failure(worker, attempt);
        else if (!driver_works)
            attempt->usage.gpu_mem_mib = attempt->usage.gpu_percent = -1;
        else if (attempt->state == ATTEMPT_RUNNING)
            check_while_running(worker, attempt);
    }
}
