#include "worker/attempt/accept.h"

#include <sodium.h>
#include <string.h>
#include <utlist.h>

#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "proto/model/gpu_model.h"
#include "worker/attempt/stage_request.h"
#include "worker/exec/launch_spec.h"

static size_t count_borrowed_gpus(const struct worker *worker, const char *site)
{
    const struct attempt *each;
    size_t count = 0;

    DL_FOREACH (worker->attempts, each)
        if (each->record && each->state < ATTEMPT_ENDED &&
            strcmp(each->record->borrower, site) == 0)
            count += attempt_allocation(each)->n_gpu_uuids;
    return count;
}

/* A loan that names a model does not cover a job without GPUs. */
static bool check_lent_model(const Inventory *inventory, const Assignment *assignment,
                             const char *model, struct error *error)
{
    size_t of_model = 0;

    for (size_t i = 0; i < inventory->n_gpus; i++)
        for (size_t j = 0; j < assignment->n_gpu_uuids; j++)
            of_model += strcmp(inventory->gpus[i]->uuid, assignment->gpu_uuids[j]) == 0 &&
                        gpu_model_matches(model, inventory->gpus[i]->model);
    return !*model || (of_model && of_model == assignment->n_gpu_uuids) ||
           FAIL(error, "it lends only its %s GPUs", model);
}

static bool check_loan(const struct worker *worker, const Assignment *assignment,
                       const struct verified_job *job, struct error *error)
{
    return (check_lent_model(&worker->inventory, assignment, job->loan->gpu_model, error) &&
            verifier_check_loan(job, assignment, count_borrowed_gpus(worker, job->loan->site),
                                error)) ||
           FAIL(error, "node %s handed the job back: %s", worker_node_name(worker), error->text);
}

/* Like `prepare`, this returns END_REASON_NONE or the reason for a refusal. */
static EndReason check_job(struct worker *worker, struct arena *arena, const Assignment *assignment,
                           struct verified_job *job, struct error *error)
{
    EndReason refusal = verifier_check_assignment(&worker->verifier, arena, assignment, job, error);

    if (refusal)
        return refusal;
    if (job->loan && !check_loan(worker, assignment, job, error))
        return END_REASON__END_REASON_NOT_LENT;
    if (worker->inventory.no_shared_files && !job->context->manifest && !job->spec->directory.len) {
        error_set(error, "node %s shares no files with the submitter, and the job sent none",
                  worker_node_name(worker));
        return END_REASON__END_REASON_NO_DIRECTORY;
    }
    return END_REASON__END_REASON_NONE;
}

/* The result borrows `mark`, and has no `log` yet. */
static struct launch_node describe_node(struct worker *worker, const char *mark)
{
    return (struct launch_node){.name = worker_node_name(worker),
                                .inventory = &worker->inventory,
                                .gpus = &worker->gpus,
                                .cores = &worker->cores,
                                .filters_devices = worker->cgroups.filters_devices,
                                .mark = mark,
                                .member = &worker->member,
                                .site = worker->member.identity.site->name,
                                .host = worker->host,
                                .front_ends = worker->front_ends,
                                .front_ends_are_public = worker->front_ends_are_public};
}

/* Makes the report from which a broker that was restored from a backup learns of the attempt. */
static AttemptReport *make_report(struct arena *arena, const Assignment *assignment,
                                  const struct verified_job *job, const char *gpu_model)
{
    ARENA_NEW(arena, AttemptReport, report, ATTEMPT_REPORT__INIT);
    ARENA_NEW(arena, JobRecord, allocation, JOB_RECORD__INIT);
    struct hash request = request_id(assignment->request);

    allocation->attempts = assignment->attempts;
    allocation->lease_s = assignment->lease_s;
    allocation->gpu_model = (char *)gpu_model;
    allocation->gpu_uuids = assignment->gpu_uuids;
    allocation->n_gpu_uuids = assignment->n_gpu_uuids;
    allocation->terms = assignment->terms;
    allocation->cpus = assignment->cpus;
    allocation->mem_mib = assignment->mem_mib;
    allocation->started_us = assignment->started_us;
    report->id = assignment->id;
    report->request_id = blob_copy(arena, blob_of(request.bytes, HASH_BYTES));
    report->user_transport_key = job->user->transport_key;
    report->name = job->spec->name;
    report->resources = job->spec->resources;
    report->max_attempts = job->spec->max_attempts;
    report->record = allocation;
    return report;
}

/* Returns the key of the job that submitted this one, if it may send it input; otherwise empty. */
static blob submitting_job_key(const struct member *self, struct arena *arena,
                               const Assignment *assignment, const struct verified_job *job)
{
    struct signing signing = {job->user->key, self->membership->grid->broker_key,
                              self->identity.site->key};
    struct identity submitter;
    struct error error;
    const uint8_t *key =
        assignment->delegated_key && job->spec->streamed
            ? delegation_signing_key(arena, assignment->delegated_key, signing, &submitter, &error)
            : NULL;

    return key && signed_verify(assignment->request, key, PURPOSE_REQUEST) ? key_blob(key)
                                                                           : (blob){0};
}

static void describe_job(const struct worker *worker, struct arena *arena,
                         const Assignment *assignment, const struct verified_job *job,
                         AttemptRecord *record)
{
    record->boot_id = (char *)worker->boot_id.text;
    record->position = assignment->position;
    record->user_key = job->user->key;
    record->user = job->user->name;
    record->borrower = job->loan ? job->loan->site : "";
    record->gid = job->account->gid;
    record->job_key = job->key;
    record->spec = job->in_batch ? assignment->spec : (blob){0};
    record->spec_proof = assignment->proof;
    record->requeue_id = job->requeue_id;
    record->service = job->spec->replica_mode ? job->spec->name : "";
    record->delegated_public_key = submitting_job_key(&worker->member, arena, assignment, job);
}

/*
 * Counts the earlier attempts of this job that never started. The attempt store counts each as a
 * run until it is acknowledged, and the broker may assign the job here again before that.
 */
static uint32_t count_unstarted(const struct worker *worker, const AttemptRecord *record)
{
    const struct attempt *each;
    uint32_t count = 0;

    DL_FOREACH (worker->attempts, each)
        count += each->state == ATTEMPT_ENDED && end_reason_means_never_ran(each->end_reason) &&
                 each->record && each->record->position == record->position &&
                 blob_equal(each->record->attempt_report->request_id,
                            record->attempt_report->request_id);
    return count;
}

/* Returns END_REASON_NONE, or else the reason for a refusal, with its text in `error`. */
static EndReason prepare(struct worker *worker, struct arena *arena, const Assignment *assignment,
                         struct attempt *attempt, struct error *error)
{
    struct run_mark mark = attempt_mark(worker, attempt);
    struct launch_node node = describe_node(worker, mark.text);
    AttemptRecord record = ATTEMPT_RECORD__INIT;
    struct launch launch = {&attempt->launch_spec, &record};
    struct verified_job job;
    EndReason refusal = check_job(worker, arena, assignment, &job, error);

    if (!refusal && job.account->is_sandboxed)
        refusal = sandboxes_plan(worker, arena, assignment->id, &job, &node.sandbox, error);
    if (refusal)
        return refusal;
    while (job.key.len && !record.log_tag)
        randombytes_buf(&record.log_tag, sizeof(record.log_tag));

    struct path log =
        logs_path(&worker->logs, (struct log_name){assignment->id->job_id, assignment->id->serial,
                                                   record.log_tag});

    node.log = log.text;

    /* A guest's job that sent no files can write outputs only in its submitter's own directory. */
    const StageRequest *stage = node.sandbox && !job.context->manifest
                                    ? NULL
                                    : stage_request_make(worker, arena, assignment, &job);

    node.copy = stage ? blob_text(arena, stage->copy) : "";
    if (!launch_prepare(&launch, arena, assignment, &job, &node)) {
        error_set(error, "node %s no longer has a GPU that the job was given", node.name);
        return END_REASON__END_REASON_NOT_STARTED;
    }
    describe_job(worker, arena, assignment, &job, &record);
    record.is_staged = stage != NULL;
    record.names_outputs = stage && stage->n_fetch + stage->n_logs;
    record.attempt_report = make_report(arena, assignment, &job, launch.gpu_model);
    if (!attempt_store_add(worker->attempt_store, &record, count_unstarted(worker, &record))) {
        cores_mark(&worker->cores, record.cores, record.n_cores, false);
        error_set(error, "node %s refused the job: it has run there already", node.name);
        /*
         * A requeue is invalid here if the node that signed it has been revoked since. The job may
         * still run on a node that has never had it, so it goes back to the queue.
         */
        return assignment->requeue && !job.requeue_id.len ? END_REASON__END_REASON_UNMAPPED
                                                          : END_REASON__END_REASON_LOST;
    }
    attempt_store_save_submission(worker->attempt_store, &record, assignment);
    attempt->record = codec_clone(&attempt->arena, &record);
    attempt->gpus.version = worker->gpus.version;
    if (stage && !staging_fetch_inputs(worker, stage, error))
        return END_REASON__END_REASON_NOT_STARTED;
    return END_REASON__END_REASON_NONE;
}

enum attempt_event accept_assignment(struct worker *worker, struct attempt *attempt,
                                     const Assignment *assignment)
{
    struct arena arena = {0};
    struct error error;

    health_check_disk(&worker->health, worker->attempt_store);
    error_set(&error, "%s", health_fault(worker));

    EndReason refusal = *error.text ? END_REASON__END_REASON_NOT_STARTED
                                    : prepare(worker, &arena, assignment, attempt, &error);

    arena_free(&arena);
    if (!refusal)
        return attempt->record->is_staged ? EVENT_NONE : EVENT_STAGED;
    attempt_set_end_reason(attempt, refusal, "%s", error.text);
    return EVENT_ENDED;
}
