#include "broker/api/nodes/reconcile.h"

#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "broker/api/handlers.h"
#include "broker/api/nodes/outcomes.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/reported_jobs.h"
#include "broker/db/restart_index.h"
#include "broker/db/submissions.h"
#include "broker/service/effects.h"
#include "broker/service/nodes.h"
#include "proto/auth/job_request.h"
#include "proto/auth/sealed_job.h"

/* A node's report may raise the job ids by no more than this above the epoch's first id. */
#define MOST_ID_LEAD (UINT64_C(1) << 32)

static bool is_well_formed(struct arena *arena, const AttemptReport *job)
{
    const JobRecord *record = job->record;
    struct error error;

    if (!job->id || !job->id->job_id || !job->id->serial || !record || !record->attempts ||
        record->attempts > MOST_ATTEMPTS || record->n_gpu_uuids > NODE_MOST_GPUS ||
        record->started_us < 0 || record->cpus > NODE_MOST_CPUS || record->mem_mib > SIZE_MAX_MIB)
        return false;
    for (size_t i = 0; i < record->n_gpu_uuids; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(record->gpu_uuids[i], record->gpu_uuids[j]) == 0)
                return false;
    return (!record->terms || text_is_full_name(record->terms->account)) &&
           job->user_transport_key.len == KEY_BYTES && text_fits(job->name, JOB_NAME_MOST_BYTES) &&
           text_fits(record->gpu_model, GPU_MODEL_MAX_BYTES) &&
           resources_validate(job->resources, &error) &&
           job->spec_proof.len <= (size_t)MERKLE_MOST_DEPTH * HASH_BYTES &&
           (!job->spec.len || spec_unpack(arena, job->spec, &error)) &&
           (!job->outcome ||
            (outcome_is_well_formed(job->outcome) && attempt_id_equal(job->id, job->outcome->id)));
}

/*
 * Returns whether the job may have had a later attempt. Such a job is not adopted from this report,
 * since the later attempt's report would find it already ended.
 */
static bool may_have_moved_on(const AttemptReport *job)
{
    EndReason end_reason = job->outcome ? job->outcome->end_reason : END_REASON__END_REASON_NONE;

    return end_reason_means_never_ran(end_reason) ||
           ((end_reason == END_REASON__END_REASON_LOST ||
             end_reason == END_REASON__END_REASON_PREEMPTED) &&
            job->record->attempts < job->max_attempts);
}

/* Saves and queues a job that only its node knew of. It is never sent to a node again. */
static void adopt(struct broker *broker, const AttemptReport *job, const Principal *user,
                  const char *site)
{
    SubmissionRecord record = SUBMISSION_RECORD__INIT;
    Submission submission = SUBMISSION__INIT;
    JobSpec spec = JOB_SPEC__INIT;
    uint64_t id = job->id->job_id;

    spec.name = job->name;
    spec.resources = job->resources;

    blob packed = codec_pack(&broker->arena, &spec);
    struct job_template template =
        core_make_template(broker->core, &spec, &(struct job_origin){user->site, user->id});

    submission.specs = &packed;
    submission.n_specs = record.job_count = record.spec_count = 1;
    record.user_id = user->id;
    record.submitted_us = MIN(job->record->started_us, broker->now_us);
    reported_job_add(broker->store, job, &record);
    if (strcmp(site, user->site) != 0) {
        /* Another site's node cannot bill for time before the backup, which lacks the job. */
        record.submitted_us = MAX(record.submitted_us, broker->restore.backup_us);
        reported_job_prove(broker->store, job, user, site, key_blob(broker->keys.public), &record);
    }
    submission_save(broker->store, id, &record, &submission, &(struct merkle_tree){0});
    restart_index_save(broker->store, id, &record, &template);
    broker->counters.last_job_id = MAX(broker->counters.last_job_id, id);
    meta_save_counters(broker->store, &broker->counters);
    core_submit(broker->core, id, user->id, record.submitted_us, 1, &template, 1);
    core_drop_template(broker->core, &template);
}

/* Returns NULL unless the job could have been submitted since the backup. */
static const Principal *user_of_new_job(struct broker *broker, const AttemptReport *job)
{
    uint64_t id = job->id->job_id;
    const Principal *user =
        member_by_transport_key(broker->store, &broker->arena, job->user_transport_key.data);

    if (!user || !user->id || id < broker->restore.oldest_job_id ||
        id > broker->restore.first_job_id + MOST_ID_LEAD ||
        store_has(broker->store, TABLE_HISTORY, key_of_id(id)))
        return NULL;
    return user;
}

static void take_submission(struct broker *broker, const AttemptReport *job)
{
    struct stored_submission known;
    bool is_in_backup = submission_of_job(broker->store, &broker->arena, job->id->job_id, &known) &&
                        known.record->request;

    if (!is_in_backup && user_of_new_job(broker, job))
        reported_submission_save(broker->store, &broker->arena, job);
}

/* Returns whether the broker has the reported job under its id, adopting it if it is unknown. */
static bool find_or_adopt(struct broker *broker, const AttemptReport *job, const char *site)
{
    uint64_t id = job->id->job_id;
    struct stored_submission known;

    if (submission_of_job(broker->store, &broker->arena, id, &known))
        return !known.record->request ||
               blob_equal(job->request_id,
                          blob_of(request_id(known.record->request).bytes, HASH_BYTES));

    const Principal *user = user_of_new_job(broker, job);

    if (!user || may_have_moved_on(job))
        return false;
    adopt(broker, job, user, site);
    return true;
}

/* Returns whether the user has signed the reported submission, and sealed it to the worker's site.
 */
static bool is_sealed_to_site(struct broker *broker, const Principal *user, const Principal *worker,
                              const AttemptReport *job)
{
    const Assignment *shared = reported_submission_of(broker->store, &broker->arena, job);
    const JobRequest *request =
        shared && signed_verify(shared->request, user->claim->key.data, PURPOSE_REQUEST)
            ? request_unpack(&broker->arena, shared->request, key_blob(broker->keys.public),
                             &(struct error){""})
            : NULL;

    return request &&
           request_recipient(request, site_load(broker->store, &broker->arena, worker->site)->key);
}

/*
 * A node is believed only about jobs of its own site, of the sites that its site lends to, and of
 * users who have named its site. The loans alone would not do, since the one under which a job ran
 * may be newer than the backup, or may have been withdrawn since.
 */
static bool could_have_run(struct broker *broker, const Principal *worker, const AttemptReport *job)
{
    const struct job *known = core_job(broker->core, job->id->job_id);
    const Reach *reach = known ? known->request->reach : NULL;
    const Principal *user =
        member_by_transport_key(broker->store, &broker->arena, job->user_transport_key.data);
    const char *origin = known ? reach->origin : user ? user->site : worker->site;

    if (strcmp(origin, worker->site) == 0 || core_site_lends_to(broker->core, worker->site, origin))
        return true;
    for (size_t i = 0; known && i < reach->n_sites; i++)
        if (strcmp(reach->sites[i], worker->site) == 0)
            return true;
    /* The core does not know the sites of a job that it has learned from a node. */
    return user && (!known || (!known->max_attempts && known->submission->user->id == user->id)) &&
           is_sealed_to_site(broker, user, worker, job);
}

/* A job that is known only from the word of another site's node costs its user nothing. */
static void waive_unproven_price(struct broker *broker, const AttemptReport *job, const char *site)
{
    struct stored_submission known;

    if (job->record->terms &&
        submission_of_job(broker->store, &broker->arena, job->id->job_id, &known) &&
        !known.record->request && !known.record->is_proven &&
        strcmp(member_by_id(broker->store, &broker->arena, known.record->user_id)->site, site) != 0)
        job->record->terms->price = 0;
}

static void reconcile(struct broker *broker, const struct session *session,
                      const AttemptReport *job)
{
    uint32_t node_id = session->principal->id;

    if (!is_well_formed(&broker->arena, job) || job->id->epoch >= core_totals(broker->core).epoch ||
        !could_have_run(broker, session->principal, job))
        return;
    if (job->submission.len) {
        take_submission(broker, job);
        return;
    }
    if (!find_or_adopt(broker, job, session->principal->site))
        return;
    waive_unproven_price(broker, job, session->principal->site);
    if (job->outcome) {
        outcome_note_signer(job->outcome, session->principal);
        outcome_drop_invalid_receipt(job->outcome, session->principal);
    }

    bool was_unfinished = core_job(broker->core, job->id->job_id) != NULL;

    core_reconcile(broker->core, node_id, job, broker->now_us);

    struct job *after = core_job(broker->core, job->id->job_id);

    if (was_unfinished && !after && job->outcome)
        outcome_save_log_tails(broker, job->outcome);
    if (after && !after->run && !after->max_attempts)
        core_control(broker->core, after, ACTION__ACTION_CANCEL, "the broker", broker->now_us);
    broker_apply(broker);
}

/* Takes an attempt that has ended, or a submission. These come before the worker's registration. */
void handle_reconcile(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *worker = request->session->principal;
    const AttemptReport *report = request->message->reconcile;

    if (nodes_must_reconcile(broker, worker) &&
        (report->submission.len || (report->outcome && core_node(broker->core, worker->id))))
        reconcile(broker, request->session, report);
}

void reconcile_live(struct broker *broker, const struct session *session,
                    const Registration *registration)
{
    if (!nodes_must_reconcile(broker, session->principal))
        return;
    core_reconcile_held(broker->core, session->principal->id, registration->attempts,
                        registration->n_attempts, broker->now_us);
    for (size_t i = 0; i < registration->n_live; i++)
        reconcile(broker, session, registration->live[i]);
    log_line("node %s has reported what it ran since the backup", session->principal->claim->name);
}
