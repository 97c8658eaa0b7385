#include "worker/attempts.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/gpu_model.h"
#include "proto/job_request.h"
#include "worker/attempt.h"
#include "worker/health.h"
#include "worker/launch.h"

static struct attempt *attempt_add(struct worker *worker, const AttemptId *id,
                                   enum attempt_state state)
{
    struct attempt *attempt = xcalloc(1, sizeof(*attempt));

    attempt->id = attempt_id_copy(id);
    attempt->state = state;
    attempt->exit_code = -1;
    attempt->usage =
        (Usage){PROTOBUF_C_MESSAGE_INIT(&usage__descriptor), -1, -1, -1, -1, -1, -1, -1};
    DL_APPEND(worker->attempts, attempt);
    return attempt;
}

static void attempt_remove(struct worker *worker, struct attempt *attempt)
{
    DL_DELETE(worker->attempts, attempt);
    buffer_free(&attempt->order);
    arena_free(&attempt->arena);
    free(attempt);
}

struct attempt *attempt_find(const struct worker *worker, const AttemptId *id)
{
    struct attempt *attempt;

    DL_FOREACH (id ? worker->attempts : NULL, attempt)
        if (attempt_id_equal(&attempt->id, id))
            return attempt;
    return NULL;
}

bool attempts_hold(void *worker, uint64_t job_id)
{
    const struct attempt *attempt;

    DL_FOREACH (((struct worker *)worker)->attempts, attempt)
        if (attempt->id.job_id == job_id)
            return true;
    return false;
}

static void recover_one(void *context, const AttemptRecord *record)
{
    struct worker *worker = context;
    struct attempt *attempt = attempt_add(worker, record->recollection->id, ATTEMPT_RUNNING);

    attempt->record = codec_clone(&attempt->arena, record);
    attempt->supervisor = supervisors_find(&worker->supervisors, &attempt->id);
    if (attempt->supervisor)
        attempt->supervisor->attempt = attempt;
    if (attempt->supervisor && attempt->supervisor->watch_fd >= 0) {
        cores_mark(&worker->cores, record->cores, record->n_cores, true);
        return;
    }
    /* Its cores may be another's by now. */
    attempt->record->n_cores = 0;
    attempt_take_report(worker, attempt,
                        strcmp(record->boot_id, worker->boot_id.text) == 0 ? SINCE_LAST_RUN
                                                                           : BEFORE_REBOOT);
}

void attempts_recover(struct worker *worker)
{
    ledger_each_held(worker->ledger, recover_one, worker);
}

void attempts_free(struct worker *worker)
{
    while (worker->attempts)
        attempt_remove(worker, worker->attempts);
}

static Recollection *recollect(struct arena *arena, const Assignment *assignment,
                               const struct admitted *job, const struct launch *launch)
{
    ARENA_NEW(arena, Recollection, out, RECOLLECTION__INIT);
    ARENA_NEW(arena, JobRecord, start, JOB_RECORD__INIT);
    struct hash request = request_id(assignment->request);

    start->attempts = assignment->attempts;
    start->lease_s = assignment->lease_s;
    start->gpu_model = (char *)launch->gpu_model;
    start->gpu_uuids = assignment->gpu_uuids;
    start->n_gpu_uuids = assignment->n_gpu_uuids;
    start->terms = assignment->terms;
    start->cpus = assignment->cpus;
    start->mem_mib = assignment->mem_mib;
    start->started_us = assignment->started_us;
    out->id = assignment->id;
    out->request_id = blob_copy(arena, blob_of(request.bytes, HASH_BYTES));
    out->user_transport_key = job->user->transport_key;
    out->name = job->spec->name;
    out->resources = job->spec->resources;
    out->max_attempts = job->spec->max_attempts;
    out->record = start;
    return out;
}

/* A job that was handed back can come again before that is acknowledged. */
static uint32_t count_unstarted(const struct worker *worker, const AttemptRecord *record)
{
    const struct attempt *each;
    uint32_t count = 0;

    DL_FOREACH (worker->attempts, each)
        count +=
            each->state == ATTEMPT_ENDED && ending_hands_back(each->ending) && each->record &&
            each->record->position == record->position &&
            blob_equal(each->record->recollection->request_id, record->recollection->request_id);
    return count;
}

static bool is_lent(const struct worker *worker, const Assignment *assignment,
                    const struct admitted *job, struct error *error)
{
    const char *model = job->loan->gpu_model;
    const struct attempt *each;
    size_t borrowed = 0, of_model = 0;

    DL_FOREACH (worker->attempts, each)
        if (each->record && each->state < ATTEMPT_ENDED &&
            strcmp(each->record->borrower, job->loan->site) == 0)
            borrowed += each->record->recollection->record->n_gpu_uuids;
    for (size_t i = 0; i < worker->inventory.n_gpus; i++)
        for (size_t j = 0; j < assignment->n_gpu_uuids; j++)
            of_model += strcmp(worker->inventory.gpus[i]->uuid, assignment->gpu_uuids[j]) == 0 &&
                        gpu_model_matches(model, worker->inventory.gpus[i]->model);
    return ((!*model || (of_model && of_model == assignment->n_gpu_uuids) ||
             FAIL(error, "it lends only its %s GPUs", model)) &&
            admission_is_lent_now(job, assignment, borrowed, error)) ||
           FAIL(error, "node %s handed the job back: %s", worker->member.identity.holder->name,
                error->text);
}

static void note_user(AttemptRecord *record, const struct admitted *job)
{
    record->user_key = job->user->key;
    record->user = job->user->name;
    record->borrower = job->loan ? job->loan->site : "";
    record->gid = job->account->gid;
    record->requeue_id = job->requeue_id;
    record->service = job->spec->residence ? job->spec->name : "";
}

static Ending prepare(struct worker *worker, struct arena *arena, const Assignment *assignment,
                      struct attempt *attempt, struct error *error)
{
    struct path log = logs_path(&worker->logs, assignment->id);
    struct run_mark mark = attempt_mark(worker, attempt);
    struct launch_site site = {worker->member.identity.holder->name,
                               &worker->inventory,
                               &worker->gpus,
                               &worker->cores,
                               worker->cgroups.filters_devices,
                               log.text,
                               mark.text,
                               .keys = &worker->member.keys,
                               .site = worker->member.identity.site->name,
                               .host = worker->host,
                               .front_ends = worker->front_ends};
    AttemptRecord record = ATTEMPT_RECORD__INIT;
    struct launch launch = {&attempt->order, &record};
    struct admitted job;
    Ending refusal = admission_check(&worker->admission, arena, assignment, &job, error);

    if (refusal)
        return refusal;
    if (job.loan && !is_lent(worker, assignment, &job, error))
        return ENDING__ENDING_NOT_LENT;
    if (worker->inventory.no_shared_files && !job.context->parcel && !job.spec->directory.len) {
        error_set(error, "node %s shares no files with it, and it sent none", site.node);
        return ENDING__ENDING_NO_DIRECTORY;
    }

    const StageOrder *stage = stages_plan(worker, arena, assignment, &job);

    site.copy = stage ? blob_text(arena, stage->copy) : "";
    if (!launch_prepare(&launch, arena, assignment, &job, &site)) {
        error_set(error, "node %s no longer has the GPU that it was given", site.node);
        return ENDING__ENDING_NOT_STARTED;
    }
    record.boot_id = worker->boot_id.text;
    record.position = assignment->position;
    record.is_staged = stage != NULL;
    record.names_outputs = stage && stage->n_fetch + stage->n_logs;
    note_user(&record, &job);
    record.recollection = recollect(arena, assignment, &job, &launch);
    if (!ledger_take(worker->ledger, &record, count_unstarted(worker, &record))) {
        cores_mark(&worker->cores, record.cores, record.n_cores, false);
        error_set(error, "node %s refused the job: it has run there already", site.node);
        /* It may have requeued itself at another site, whose nodes would believe that. */
        return assignment->requeue && !job.requeue_id.len ? ENDING__ENDING_UNMAPPED
                                                          : ENDING__ENDING_LOST;
    }
    attempt->record = codec_clone(&attempt->arena, &record);
    attempt->gpus.version = worker->gpus.version;
    return !stage || stages_bring(worker, stage, error) ? ENDING__ENDING_NONE
                                                        : ENDING__ENDING_NOT_STARTED;
}

void attempt_check_gpus(struct worker *worker, struct attempt *attempt)
{
    attempt_step(&attempt->state, EVENT_STAGED);
    if (attempt->record->recollection->record->n_gpu_uuids && worker->gpus.watched)
        attempt->gpus.round = gpus_want_round(&worker->gpus, false);
    else
        attempt_step(&attempt->state, EVENT_GPUS_SOUND);
}

void attempts_assign(struct worker *worker, const Assignment *assignment)
{
    struct arena arena = {0};
    struct error error;

    if (!assignment->id || !assignment->id->job_id || attempt_find(worker, assignment->id))
        return;

    struct attempt *attempt = attempt_add(worker, assignment->id, ATTEMPT_STAGING);

    health_check_disk(worker);
    error_set(&error, "%s", health_fault(worker));

    Ending refusal = *error.text ? ENDING__ENDING_NOT_STARTED
                                 : prepare(worker, &arena, assignment, attempt, &error);

    if (refusal) {
        attempt_explain(attempt, refusal, "%s", error.text);
        attempt_end(worker, attempt);
    } else if (!attempt->record->is_staged) {
        attempt_check_gpus(worker, attempt);
    }
    arena_free(&arena);
}

static enum slot_phase phase_for(const Stop *stop)
{
    return stop->grace_s ? SLOT_PREEMPTED : stop->given_up ? SLOT_INTERRUPTED : SLOT_STOPPED;
}

static Ending unstarted_ending_for(const Stop *stop)
{
    if (stop->grace_s)
        return ENDING__ENDING_NOT_STARTED;
    return stop->given_up ? ENDING__ENDING_LOST : ENDING__ENDING_STOPPED;
}

void attempts_stop(struct worker *worker, const Stop *stop)
{
    struct attempt *attempt = attempt_find(worker, stop->id);
    enum attempt_action action =
        attempt ? attempt_step(&attempt->state, EVENT_STOP_ASKED) : DO_NOTHING;

    if (action == DO_SIGNAL) {
        attempt->told_to_stop |= !stop->grace_s;
        supervisor_stop(attempt->supervisor, phase_for(stop),
                        *stop->reason ? stop->reason : "cancelled", stop->grace_s);
    } else if (action == DO_HURRY) {
        attempt->gpus.round = 0;
    } else if (action == DO_CALL_OFF) {
        attempt_explain(attempt, unstarted_ending_for(stop), "%s", stop->reason);
        attempt_end(worker, attempt);
    }
}

void attempts_give_up(struct worker *worker, const char *reason)
{
    Stop stop = STOP__INIT;
    struct attempt *each;

    stop.reason = (char *)reason;
    stop.given_up = true;
    DL_FOREACH (worker->attempts, each) {
        stop.id = &each->id;
        attempts_stop(worker, &stop);
    }
}

void attempts_warn(struct worker *worker, const Stop *warning)
{
    const struct attempt *attempt = attempt_find(worker, warning->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING)
        supervisor_notify(attempt->supervisor, warning->reason);
}

void attempts_signal(struct worker *worker, const JobSignal *signal)
{
    const struct attempt *attempt = attempt_find(worker, signal->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING && signal->number && signal->number < NSIG &&
        (unsigned)signal->scope < SCOPE_COUNT)
        supervisor_signal(attempt->supervisor, (int)signal->number,
                          (enum signal_scope)signal->scope);
}

static void settle(struct worker *worker, const struct attempt *attempt)
{
    LogPart ends[STREAM_COUNT], *pointers[STREAM_COUNT];
    struct arena arena = {0};
    Outcome *outcome = attempt_outcome(NULL, &arena, attempt);

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        log_part__init(pointers[stream] = &ends[stream]);
        ends[stream].offset = attempt->log_bytes[stream];
    }
    outcome->tails = pointers;
    outcome->n_tails = STREAM_COUNT;
    outcome->age_us = -1;
    ledger_settle(worker->ledger, attempt->record, outcome, clock_wall_us());
    arena_free(&arena);
}

void attempts_acknowledge(struct worker *worker, const Acknowledgement *acknowledgement)
{
    struct attempt *attempt = attempt_find(worker, acknowledgement->id);

    if (!attempt || attempt_step(&attempt->state, EVENT_ACKNOWLEDGED) != DO_STRIKE)
        return;
    attempt->broker_has_tails = acknowledgement->has_tails;
    if (attempt->record)
        settle(worker, attempt);
}

void attempts_renew(struct worker *worker)
{
    const struct attempt *attempt;

    /* The broker may have given up one that it has told to stop, and that has not even started. */
    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state == ATTEMPT_RUNNING && !attempt->told_to_stop)
            supervisor_renew(attempt->supervisor, worker->contact_us);
}

void attempts_hear_supervisors(struct worker *worker)
{
    for (struct supervisor *supervisor;
         (supervisor = supervisors_next_event(&worker->supervisors));) {
        if (supervisor->attempt)
            attempt_take_report(worker, supervisor->attempt, JUST_NOW);
        else
            supervisors_release(&worker->supervisors, supervisor);
    }
}

int64_t attempts_clear(struct worker *worker)
{
    int64_t next_us = NEVER_US;
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        int64_t again_us =
            attempt->state == ATTEMPT_CLEARING ? attempt_clear(worker, attempt) : NEVER_US;

        next_us = MIN(next_us, again_us);
    }
    return next_us;
}

void attempts_report(struct worker *worker)
{
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        if (!attempt->report_is_due)
            continue;

        struct arena arena = {0};
        Outcome *outcome = attempt_outcome(worker, &arena, attempt);

        for (size_t i = 0; i < outcome->n_tails; i++)
            attempt->log_bytes[i] = outcome->tails[i]->offset + outcome->tails[i]->data.len;
        link_send(&worker->link, MESSAGE_OF(OUTCOME, outcome, outcome));
        attempt->report_is_due = false;
        arena_free(&arena);
    }
}

void attempts_add_usage(struct worker *worker, struct arena *arena, Condition *condition)
{
    struct attempt *attempt;
    size_t count;

    DL_COUNT(worker->attempts, attempt, count);
    condition->attempts = ARENA_ARRAY(arena, AttemptUsage *, count);
    DL_FOREACH (worker->attempts, attempt) {
        if (attempt->state != ATTEMPT_RUNNING &&
            !(attempt->record && attempt->record->is_staged && attempt->state < ATTEMPT_RUNNING))
            continue;

        ARENA_NEW(arena, AttemptUsage, entry, ATTEMPT_USAGE__INIT);

        attempt_sample(attempt);
        entry->id = &attempt->id;
        entry->usage = &attempt->usage;
        entry->is_staging = attempt->state == ATTEMPT_STAGING;
        entry->staged_percent = attempt->staged_percent;
        condition->attempts[condition->n_attempts++] = entry;
    }
}

static void launch(struct worker *worker, struct attempt *attempt)
{
    struct error error;

    attempt->supervisor =
        supervisors_launch(&worker->supervisors, &attempt->order, worker->contact_us, &error);
    buffer_free(&attempt->order);
    if (attempt->supervisor) {
        attempt->supervisor->attempt = attempt;
        return;
    }
    health_note_launch_fault(worker, error.text);
    attempt_explain(attempt, ENDING__ENDING_NOT_STARTED, "%s", error.text);
    attempt_end(worker, attempt);
}

static void release(struct worker *worker, struct attempt *attempt)
{
    worker->stages.has_chores |= attempt->record && attempt->record->is_staged;
    if (attempt->broker_has_tails)
        logs_drop_if_short(&worker->logs, &attempt->id, attempt->log_bytes);
    if (attempt->supervisor && attempt->ending != ENDING__ENDING_NOT_STARTED)
        health_note_release(worker);
    if (attempt->supervisor)
        supervisors_release(&worker->supervisors, attempt->supervisor);
    attempt_remove(worker, attempt);
}

void attempts_commit(struct worker *worker)
{
    struct attempt *attempt, *next;

    store_commit(worker->ledger);
    /* Oldest first, so that new jobs find the supervisors that settled ones give up. */
    DL_FOREACH_SAFE (worker->attempts, attempt, next) {
        enum attempt_action action = attempt_step(&attempt->state, EVENT_COMMITTED);

        if (action == DO_LAUNCH)
            launch(worker, attempt);
        else if (action == DO_RELEASE)
            release(worker, attempt);
    }
}
