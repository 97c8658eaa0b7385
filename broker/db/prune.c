#include "broker/db/prune.h"

#include "base/clock.h"

enum {
    JOBS_PER_STEP = 256
};

static int64_t due_us(uint32_t keep_s, int64_t ended_us)
{
    return keep_s ? ended_us + keep_s * SECOND_US : NEVER_US;
}

int64_t prune_later(struct store *store, uint64_t submission_id, uint32_t keep_s, int64_t now_us)
{
    store_put(store, TABLE_RETIRED, key_of_ids((uint64_t)now_us, submission_id), (blob){0});
    return due_us(keep_s, now_us);
}

static void prune_job(struct store *store, const struct stored_submission *submission, uint64_t id)
{
    HistoryRecord history = HISTORY_RECORD__INIT;
    struct arena arena = {0};
    const JobSpec *spec = submission_spec(store, &arena, submission, id);

    history.user_id = submission->record->user_id;
    history.name = spec->name;
    history.resources = spec->resources;
    history.submitted_us = submission->record->submitted_us;
    history.record = store_load(store, TABLE_JOBS, key_of_id(id), &arena, &job_record__descriptor);
    if (history.record)
        history.record->ending = NULL;
    store_save(store, TABLE_HISTORY, key_of_id(id), &history);
    submission_delete_job(store, submission, id);
    arena_free(&arena);
}

/* Prunes up to `most_jobs` of the submission that the scan is at. Returns how many it pruned. */
static uint32_t prune_submission(struct store *store, struct arena *arena, struct scan *at,
                                 uint32_t most_jobs)
{
    RetiredRecord *retired = scan_load(at, arena, &retired_record__descriptor);
    uint64_t id = key_last_id(&at->key);

    /* The record moves to TABLE_RETIRED first, so that no request finds it half pruned. */
    if (!retired->submission)
        retired->submission = store_load(store, TABLE_SUBMISSIONS, key_of_id(id), arena,
                                         &submission_record__descriptor);
    store_delete(store, TABLE_SUBMISSIONS, key_of_id(id));

    struct stored_submission submission = {id, retired->submission};
    uint32_t job_count = submission.record ? submission.record->job_count : 0;
    uint32_t count = MIN(job_count - retired->pruned_jobs, most_jobs);

    for (uint32_t i = 0; submission.record && i < count; i++)
        prune_job(store, &submission, id + retired->pruned_jobs++);
    if (retired->pruned_jobs < job_count) {
        store_save(store, TABLE_RETIRED, at->key, retired);
        return count;
    }
    if (submission.record)
        submission_delete_shared(store, &submission);
    store_delete(store, TABLE_RETIRED, at->key);
    return count;
}

int64_t prune_step(struct store *store, struct arena *arena, uint32_t keep_s, int64_t now_us)
{
    int64_t next_us = now_us;

    for (uint32_t left = JOBS_PER_STEP; left && next_us <= now_us;) {
        struct scan at = scan_from(store, TABLE_RETIRED, (struct key){0});

        next_us = scan_next(&at) ? due_us(keep_s, (int64_t)key_first_id(&at.key)) : NEVER_US;
        if (next_us <= now_us)
            left -= prune_submission(store, arena, &at, left);
    }
    return next_us;
}

bool prune_submission_of_job(struct store *store, struct arena *arena, uint64_t job_id,
                             struct stored_submission *out)
{
    /* Pruning goes through the table in order, so those that it has begun come first. */
    for (struct scan at = scan_from(store, TABLE_RETIRED, (struct key){0}); scan_next(&at);) {
        const RetiredRecord *retired = scan_load(&at, arena, &retired_record__descriptor);

        *out = (struct stored_submission){key_last_id(&at.key), retired->submission};
        if (!out->record || job_id - out->id < out->record->job_count)
            return out->record != NULL;
    }
    return false;
}
