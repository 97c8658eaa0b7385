#include "tools/client/endings.h"

#include <inttypes.h>
#include <string.h>

#include "proto/model/job_spec.h"
#include "proto/model/lost_output.h"

struct results_key signed_job_results_key(const struct signed_job *job)
{
    return results_key_of(job->key, job->request_id.bytes, job->position);
}

bool ending_reject(const struct signed_job *job, const char *cause, struct error *error)
{
    return FAIL(error,
                "the broker's report of how job %" PRIu64 " ended is not genuine: %s; tell "
                "an operator",
                job->id, cause);
}

static bool is_listed(const EndingList *list, struct hash hash)
{
    for (size_t at = 0; at + HASH_BYTES <= list->hashes.len; at += HASH_BYTES)
        if (memcmp(list->hashes.data + at, hash.bytes, HASH_BYTES) == 0)
            return true;
    return false;
}

/* The broker can overrule an ending with a failure, as for a job that it was cancelling. */
static bool agrees(const Ending *ending, uint64_t job_id, const JobRecord *record)
{
    AttemptId id = attempt_id_of(job_id, record);
    bool has_succeeded =
        ending->end_reason == END_REASON__END_REASON_EXITED && ending->exited && !ending->exit_code;

    return ending->id && attempt_id_equal(ending->id, &id) && ending->n_log_bytes == STREAM_COUNT &&
           ending->exited == record->exited && ending->exit_code == record->exit_code &&
           ending->has_outputs == record->has_outputs &&
           (has_succeeded || record->state != JOB_STATE__COMPLETED);
}

/* For a job that the broker stopped, the broker knows the cause best. */
static bool is_better_reason(const char *reason, const JobRecord *record)
{
    return strstr(reason, OUTPUT_IS_INCOMPLETE) ||
           (record->state != JOB_STATE__CANCELLED && record->state != JOB_STATE__PREEMPTED);
}

bool ending_check_content(const struct signed_job *job, struct arena *arena, JobRecord *record,
                          const EndingList *list, const Ending **out, struct error *error)
{
    *out = NULL;
    if (!list)
        return (record->state != JOB_STATE__COMPLETED && !record->exited && !record->exit_code) ||
               ending_reject(job, "no node has signed it", error);

    struct results_key key = signed_job_results_key(job);
    blob packed = record->ending->ending;
    const Ending *ending = is_listed(list, ending_hash(&key, packed))
                               ? codec_unpack(arena, &ending__descriptor, packed)
                               : NULL;
    char *reason = ending ? ending_unseal_reason(arena, &key, ending->sealed_reason) : NULL;

    if (!reason)
        return ending_reject(job, "the node's signature is not for this job", error);
    if (!agrees(ending, job->id, record))
        return ending_reject(job, "it differs from what the node has signed", error);
    if (is_better_reason(reason, record))
        record->reason = reason;
    *out = ending;
    return true;
}

bool ending_check(const struct signed_job *job, struct arena *arena, JobRecord *record,
                  struct checked_ending *out, struct error *error)
{
    const SignedEnding *signed_ending = record->ending;
    struct checked_ending unused;
    const EndingList *list = NULL;

    out = out ? out : &unused;
    *out = (struct checked_ending){0};
    if (!job->key)
        return true;
    if (signed_ending) {
        if (!signed_job_check_worker(job, arena, signed_ending->worker, &out->worker, error))
            return ending_reject(job, error->text, error);
        if (signed_verify(signed_ending->list, out->worker.holder->key.data, PURPOSE_ENDINGS))
            list = codec_unpack(arena, &ending_list__descriptor, signed_ending->list->body);
        if (!list)
            return ending_reject(job, "it lacks its node's signature", error);
    }
    return ending_check_content(job, arena, record, list, &out->ending, error);
}
