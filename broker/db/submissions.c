#include "broker/db/submissions.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "broker/db/members.h"
#include "broker/db/reported_jobs.h"
#include "proto/auth/job_request.h"
#include "proto/model/job_spec.h"

/* The Merkle tree is stored in small blocks, since each read verifies a whole record's checksum. */
enum {
    HASHES_PER_BLOCK = 60
};

void submission_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                     const Submission *submission, const struct merkle_tree *tree)
{
    store_save(store, TABLE_SUBMISSIONS, key_of_id(id), record);
    store_put(store, TABLE_CONTEXTS, key_of_id(id), submission->context);
    for (size_t i = 0; i < submission->n_specs; i++)
        store_put(store, TABLE_SPECS, key_of_id(id + i), submission->specs[i]);
    /* The last node is the root, which no proof needs. */
    for (size_t at = 0; at + 1 < tree->count; at += HASHES_PER_BLOCK)
        store_put(store, TABLE_MERKLE, key_of_ids(id, at / HASHES_PER_BLOCK),
                  blob_of(tree->nodes + at, MIN(tree->count - at, HASHES_PER_BLOCK) * HASH_BYTES));
}

bool submission_of_job(struct store *store, struct arena *arena, uint64_t job_id,
                       struct stored_submission *out)
{
    struct scan scan = scan_from(store, TABLE_SUBMISSIONS, key_of_id(job_id));

    if (!scan_floor(&scan))
        return false;
    out->id = key_last_id(&scan.key);
    out->record = scan_load(&scan, arena, &submission_record__descriptor);
    return job_id - out->id < out->record->job_count;
}

uint64_t submission_spec_id(const struct stored_submission *submission, uint64_t job_id)
{
    return submission->record->spec_count > 1 ? job_id : submission->id;
}

static _Noreturn void die_incomplete(uint64_t job_id)
{
    die("part of job %" PRIu64 " is missing from the store; " BROKER_REMEDY, job_id);
}

static blob part_of_job(struct store *store, int table, struct key key, uint64_t job_id)
{
    blob value;

    if (!store_get(store, table, key, &value))
        die_incomplete(job_id);
    return value;
}

static blob packed_spec(struct store *store, const struct stored_submission *submission,
                        uint64_t job_id)
{
    return part_of_job(store, TABLE_SPECS, key_of_id(submission_spec_id(submission, job_id)),
                       job_id);
}

JobSpec *submission_spec(struct store *store, struct arena *arena,
                         const struct stored_submission *submission, uint64_t job_id)
{
    JobSpec *spec =
        codec_unpack(arena, &job_spec__descriptor, packed_spec(store, submission, job_id));

    if (!spec)
        die_incomplete(job_id);
    return spec;
}

static blob proof_of(struct store *store, struct arena *arena,
                     const struct stored_submission *submission, uint64_t job_id)
{
    size_t positions[MERKLE_MOST_DEPTH];
    size_t count = merkle_path(submission->record->spec_count,
                               submission_spec_id(submission, job_id) - submission->id, positions);
    struct hash *proof = ARENA_ARRAY(arena, struct hash, count);

    for (size_t i = 0; i < count; i++) {
        blob block =
            part_of_job(store, TABLE_MERKLE,
                        key_of_ids(submission->id, positions[i] / HASHES_PER_BLOCK), job_id);

        memcpy(&proof[i], block.data + positions[i] % HASHES_PER_BLOCK * HASH_BYTES, HASH_BYTES);
    }
    return blob_of(proof, count * HASH_BYTES);
}

void submission_signed_spec(struct store *store, struct arena *arena,
                            const struct stored_submission *submission, uint64_t job_id, blob *spec,
                            blob *proof)
{
    const SubmissionRecord *record = submission->record;

    *spec = record->reported_spec.len ? record->reported_spec
                                      : blob_copy(arena, packed_spec(store, submission, job_id));
    *proof = record->reported_spec.len ? record->reported_proof
                                       : proof_of(store, arena, submission, job_id);
}

Principal *submission_signer(struct store *store, struct arena *arena,
                             const struct stored_submission *submission)
{
    const SubmissionRecord *record = submission->record;

    return record->signer.len == KEY_BYTES
               ? member_by_transport_key(store, arena, record->signer.data)
               : member_by_id(store, arena, record->user_id);
}

Assignment *submission_assignment(struct store *store, struct arena *arena, uint64_t job_id,
                                  const JobRecord *record, const char *site)
{
    ARENA_NEW(arena, Assignment, assignment, ASSIGNMENT__INIT);
    ARENA_NEW(arena, AttemptId, id, attempt_id_of(job_id, record));
    struct stored_submission submission;

    if (!submission_of_job(store, arena, job_id, &submission))
        die_incomplete(job_id);

    const Principal *signer = submission_signer(store, arena, &submission);

    assignment->id = id;
    assignment->user = signer->certificate;
    assignment->request = submission.record->request;
    assignment->context =
        blob_copy(arena, part_of_job(store, TABLE_CONTEXTS, key_of_id(submission.id), job_id));
    assignment->delegated_key = submission.record->delegated_key;
    if (record->attempts > 1)
        assignment->requeue =
            store_load(store, TABLE_REQUEUES, key_of_id(job_id), arena, &requeue__descriptor);
    /*
     * The submitter's environment stays within their site. A job that another job submitted keeps
     * its environment, since that came from the site where it runs.
     */
    if (assignment->request && !assignment->delegated_key && strcmp(signer->site, site) != 0)
        assignment->context = context_public_part(assignment->request, assignment->context);
    submission_signed_spec(store, arena, &submission, job_id, &assignment->spec,
                           &assignment->proof);
    assignment->position = (uint32_t)(job_id - submission.id);
    reported_job_load(store, arena, submission.record, assignment);
    assignment->n_gpu_uuids = record->n_gpu_uuids;
    assignment->gpu_uuids = record->gpu_uuids;
    assignment->cpus = record->cpus;
    assignment->mem_mib = record->mem_mib;
    assignment->lease_s = record->lease_s;
    assignment->terms = record->terms;
    assignment->attempts = record->attempts;
    assignment->started_us = record->started_us;
    return assignment;
}

Assignment *submission_signed_job(struct store *store, struct arena *arena, uint64_t job_id)
{
    struct stored_submission submission;

    if (!submission_of_job(store, arena, job_id, &submission))
        return NULL;

    ARENA_NEW(arena, Assignment, job, ASSIGNMENT__INIT);
    ARENA_NEW(arena, AttemptId, id, ATTEMPT_ID__INIT);

    id->job_id = job_id;
    job->id = id;
    job->user = submission_signer(store, arena, &submission)->certificate;
    job->request = submission.record->request;
    job->delegated_key = submission.record->delegated_key;
    job->position = (uint32_t)(job_id - submission.id);
    submission_signed_spec(store, arena, &submission, job_id, &job->spec, &job->proof);
    reported_job_load(store, arena, submission.record, job);
    job->context = (blob){0};
    return job;
}

void submission_delete_job(struct store *store, const struct stored_submission *submission,
                           uint64_t job_id)
{
    reported_job_delete(store, job_id, submission->record);
    store_delete(store, TABLE_JOBS, key_of_id(job_id));
    store_delete(store, TABLE_DEPENDENCY_SETS, key_of_id(job_id));
    store_delete(store, TABLE_REQUEUES, key_of_id(job_id));
    store_delete_prefix(store, TABLE_LOG_TAILS, key_of_id(job_id));
    store_delete(store, TABLE_UNSEEN_FAILURES, key_of_ids(submission->record->user_id, job_id));
    if (submission->record->spec_count > 1)
        store_delete(store, TABLE_SPECS, key_of_id(job_id));
}

void submission_delete_shared(struct store *store, const struct stored_submission *submission)
{
    struct key key = key_of_id(submission->id);

    store_delete(store, TABLE_SUBMISSIONS, key);
    store_delete(store, TABLE_UNFINISHED, key);
    store_delete(store, TABLE_CONTEXTS, key);
    store_delete(store, TABLE_SPECS, key);
    store_delete_prefix(store, TABLE_MERKLE, key);
}
