#include "broker/db/reported_jobs.h"

#include "proto/auth/job_request.h"
#include "proto/model/job_spec.h"

enum {
    SHARED_PART = 0 /* in a key, this takes the place of a job's id */
};

static struct key key_of_job(blob request_id, uint64_t job_id)
{
    struct key key = key_of_bytes(request_id);

    key_add_id(&key, job_id);
    return key;
}

const Assignment *reported_submission_of(struct store *store, struct arena *arena,
                                         const AttemptReport *report)
{
    if (report->request_id.len != HASH_BYTES)
        return NULL;

    const Assignment *shared =
        report->submission.len
            ? codec_unpack(arena, &assignment__descriptor, report->submission)
            : store_load(store, TABLE_REPORTED, key_of_job(report->request_id, SHARED_PART), arena,
                         &assignment__descriptor);

    return shared && shared->request &&
                   blob_equal(report->request_id, key_blob(request_id(shared->request).bytes))
               ? shared
               : NULL;
}

void reported_submission_save(struct store *store, struct arena *arena, const AttemptReport *report)
{
    if (!reported_submission_of(store, arena, report))
        return;

    struct key key = key_of_job(report->request_id, SHARED_PART);

    /* Clients verify it. The first copy stays, so that a later node cannot spoil it. */
    if (!store_has(store, TABLE_REPORTED, key))
        store_put(store, TABLE_REPORTED, key, report->submission);
}

void reported_job_add(struct store *store, const AttemptReport *report, SubmissionRecord *record)
{
    if (report->request_id.len != HASH_BYTES)
        return;
    record->signer = report->user_transport_key;
    record->reported_request_id = report->request_id;
    record->reported_position = report->position;
    record->reported_spec = report->spec;
    record->reported_proof = report->spec_proof;
    store_put(store, TABLE_REPORTED, key_of_job(report->request_id, report->id->job_id), (blob){0});
}

void reported_job_load(struct store *store, struct arena *arena, const SubmissionRecord *record,
                       Assignment *assignment)
{
    const Assignment *shared =
        record->reported_request_id.len
            ? store_load(store, TABLE_REPORTED,
                         key_of_job(record->reported_request_id, SHARED_PART), arena,
                         &assignment__descriptor)
            : NULL;

    if (!shared)
        return;
    assignment->request = shared->request;
    assignment->delegated_key = shared->delegated_key;
    assignment->context = shared->context;
    assignment->spec = record->reported_spec.len ? record->reported_spec : shared->spec;
    assignment->proof = record->reported_proof;
    assignment->position = record->reported_position;
}

void reported_job_prove(struct store *store, const AttemptReport *report, const Principal *user,
                        const char *site, blob broker_key, SubmissionRecord *record)
{
    Assignment job = ASSIGNMENT__INIT;
    struct arena arena = {0};
    struct error ignored;

    reported_job_load(store, &arena, record, &job);

    const JobRequest *request =
        job.request && signed_verify(job.request, user->claim->key.data, PURPOSE_REQUEST)
            ? request_unpack(&arena, job.request, broker_key, &ignored)
            : NULL;
    const JobSpec *spec = request ? request_check_spec(&arena, request, &job, &ignored) : NULL;

    if (spec && spec_allows_site(spec, site) &&
        blob_equal(codec_pack(&arena, spec->resources), codec_pack(&arena, report->resources))) {
        /* The broker has the first key if the request is older than the backup. */
        struct key of_request = key_of_bytes(report->request_id), of_job;

        key_add_id(&of_request, user->id);
        of_job = of_request;
        key_add_id(&of_job, report->position);
        record->is_proven = !store_has(store, TABLE_REQUESTS, of_request) &&
                            !store_has(store, TABLE_REQUESTS, of_job);
        store_put(store, TABLE_REQUESTS, of_job, (blob){0});
    }
    arena_free(&arena);
}

void reported_job_delete(struct store *store, uint64_t job_id, const SubmissionRecord *record)
{
    blob request_id = record->reported_request_id;

    if (!request_id.len)
        return;
    store_delete(store, TABLE_REPORTED, key_of_job(request_id, job_id));

    struct scan others = scan_prefix(store, TABLE_REPORTED, key_of_bytes(request_id));

    others.key = key_of_job(request_id, SHARED_PART + 1);
    if (!scan_next(&others))
        store_delete(store, TABLE_REPORTED, key_of_job(request_id, SHARED_PART));
}
