#include "worker/attempt/accept.h"

#include <string.h>
#include <utlist.h>

#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "proto/model/gpu_model.h"
#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"
#include "worker/attempt/stage_request.h"
#include "worker/exec/launch_spec.h"

static AttemptReport *recollect(struct arena *arena, const Assignment *assignment,
                                const struct verified_job *job, const struct launch *launch)
{
    ARENA_NEW(arena, AttemptReport, out, ATTEMPT_REPORT__INIT);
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
        count += each->state == ATTEMPT_ENDED && ending_hands_back(each->end_reason) &&
                 each->record && each->record->position == record->position &&
                 blob_equal(each->record->attempt_report->request_id,
                            record->attempt_report->request_id);
    return count;
}

static bool is_lent(const struct worker *worker, const Assignment *assignment,
                    const struct verified_job *job, struct error *error)
{
    const char *model = job->loan->gpu_model;
    const struct attempt *each;
    size_t borrowed = 0, of_model = 0;

    DL_FOREACH (worker->attempts, each)
        if (each->record && each->state < ATTEMPT_ENDED &&
            strcmp(each->record->borrower, job->loan->site) == 0)
            borrowed += each->record->attempt_report->record->n_gpu_uuids;
    for (size_t i = 0; i < worker->inventory.n_gpus; i++)
        for (size_t j = 0; j < assignment->n_gpu_uuids; j++)
            of_model += strcmp(worker->inventory.gpus[i]->uuid, assignment->gpu_uuids[j]) == 0 &&
                        gpu_model_matches(model, worker->inventory.gpus[i]->model);
    return ((!*model || (of_model && of_model == assignment->n_gpu_uuids) ||
             FAIL(error, "it lends only its %s GPUs", model)) &&
            verifier_check_loan(job, assignment, borrowed, error)) ||
           FAIL(error, "node %s handed the job back: %s", worker->member.identity.holder->name,
                error->text);
}

static void note_user(AttemptRecord *record, const struct verified_job *job)
{
    record->user_key = job->user->key;
    record->user = job->user->name;
    record->borrower = job->loan ? job->loan->site : "";
    record->gid = job->account->gid;
    record->requeue_id = job->requeue_id;
    record->service = job->spec->replica_mode ? job->spec->name : "";
}

/* The key of the job that submitted this one, if that may send it input; otherwise empty. */
static blob delegated_key_key_of(const struct member *self, struct arena *arena,
                                 const Assignment *assignment, const struct verified_job *job)
{
    struct signing signing = {job->user->key, self->membership->grid->broker_key,
                              self->identity.site->key};
    struct identity submitter;
    struct error error;
    const uint8_t *key =
        assignment->delegated_key && job->spec->streamed
            ? delegated_public_key(arena, assignment->delegated_key, signing, &submitter, &error)
            : NULL;

    return key && signed_holds(assignment->request, key, PURPOSE_REQUEST) ? key_blob(key)
                                                                          : (blob){0};
}

static EndReason prepare(struct worker *worker, struct arena *arena, const Assignment *assignment,
                         struct attempt *attempt, struct error *error)
{
    struct path log = logs_path(&worker->logs, assignment->id);
    struct run_mark mark = attempt_mark(worker, attempt);
    struct launch_node site = {worker->member.identity.holder->name,
                               &worker->inventory,
                               &worker->gpus,
                               &worker->cores,
                               worker->cgroups.filters_devices,
                               log.text,
                               mark.text,
                               .keys = &worker->member.keys,
                               .site = worker->member.identity.site->name,
                               .host = worker->host,
                               .front_ends = worker->front_ends,
                               .front_ends_are_public = worker->front_ends_are_public};
    AttemptRecord record = ATTEMPT_RECORD__INIT;
    struct launch launch = {&attempt->launch_spec, &record};
    struct verified_job job;
    EndReason refusal =
        verifier_check_assignment(&worker->verifier, arena, assignment, &job, error);

    if (refusal)
        return refusal;
    if (job.loan && !is_lent(worker, assignment, &job, error))
        return END_REASON__END_REASON_NOT_LENT;
    if (worker->inventory.no_shared_files && !job.context->manifest && !job.spec->directory.len) {
        error_set(error, "node %s shares no files with it, and it sent none", site.name);
        return END_REASON__END_REASON_NO_DIRECTORY;
    }

    if (job.account->is_sandboxed &&
        (refusal = sandboxes_plan(worker, arena, assignment->id, &job, &site.sandbox, error)))
        return refusal;

    /* A guest that sent no files can have outputs only in its submitter's own directory. */
    const StageRequest *stage = site.sandbox && !job.context->manifest
                                    ? NULL
                                    : stage_request_make(worker, arena, assignment, &job);

    site.copy = stage ? blob_text(arena, stage->copy) : "";
    if (!launch_prepare(&launch, arena, assignment, &job, &site)) {
        error_set(error, "node %s no longer has the GPU that it was given", site.name);
        return END_REASON__END_REASON_NOT_STARTED;
    }
    record.boot_id = worker->boot_id.text;
    record.position = assignment->position;
    record.is_staged = stage != NULL;
    record.names_outputs = stage && stage->n_fetch + stage->n_logs;
    note_user(&record, &job);
    record.delegated_public_key = delegated_key_key_of(&worker->member, arena, assignment, &job);
    record.attempt_report = recollect(arena, assignment, &job, &launch);
    if (!attempt_store_add(worker->attempt_store, &record, count_unstarted(worker, &record))) {
        cores_mark(&worker->cores, record.cores, record.n_cores, false);
        error_set(error, "node %s refused the job: it has run there already", site.name);
        /* Its requeue may come from a node since revoked, and another node may never have run it.
         */
        return assignment->requeue && !job.requeue_id.len ? END_REASON__END_REASON_UNMAPPED
                                                          : END_REASON__END_REASON_LOST;
    }
    attempt->record = codec_clone(&attempt->arena, &record);
    attempt->gpus.version = worker->gpus.version;
    return !stage || stages_bring(worker, stage, error) ? END_REASON__END_REASON_NONE
                                                        : END_REASON__END_REASON_NOT_STARTED;
}

void attempt_check_gpus(struct worker *worker, struct attempt *attempt)
{
    attempt_step(&attempt->state, EVENT_STAGED);
    if (attempt->record->attempt_report->record->n_gpu_uuids && worker->gpus.uses_driver)
        attempt->gpus.round = gpus_want_round(&worker->gpus, false);
    else
        attempt_step(&attempt->state, EVENT_GPUS_SOUND);
}

void acceptance_decide(struct worker *worker, const Assignment *assignment)
{
    struct arena arena = {0};
    struct error error;

    if (!assignment->id || !assignment->id->job_id || attempt_find(worker, assignment->id))
        return;

    struct attempt *attempt = attempt_add(worker, assignment->id, ATTEMPT_STAGING);

    health_check_disk(worker);
    error_set(&error, "%s", health_fault(worker));

    EndReason refusal = *error.text ? END_REASON__END_REASON_NOT_STARTED
                                    : prepare(worker, &arena, assignment, attempt, &error);

    if (refusal) {
        attempt_explain(attempt, refusal, "%s", error.text);
        attempt_end(worker, attempt);
    } else if (!attempt->record->is_staged) {
        attempt_check_gpus(worker, attempt);
    }
    arena_free(&arena);
}
