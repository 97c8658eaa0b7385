#include "worker/attempt/outcomes.h"

#include <utlist.h>

#include "base/clock.h"
#include "worker/attempt/endings.h"

/*
 * Each envelope to the broker costs two signatures and two commits, which is about as much as a
 * short job. So outcomes are batched: while other jobs have only just started, and may end as
 * soon, an outcome waits for theirs.
 */
#define JUST_STARTED_US (10 * MILLISECOND_US)
#define LONGEST_WAIT_US (2 * MILLISECOND_US)
enum {
    FULL_BATCH_OUTCOMES = 3
};

/* Fills the fields that are the same in a sent outcome and in a stored one. */
static Outcome *describe_end(struct arena *arena, const struct attempt *attempt)
{
    ARENA_NEW(arena, Outcome, outcome, OUTCOME__INIT);

    outcome->id = (AttemptId *)&attempt->id;
    outcome->end_reason = attempt->end_reason;
    outcome->exited = attempt->exit_code >= 0;
    outcome->exit_code = (uint32_t)MAX(attempt->exit_code, 0);
    outcome->reason = attempt->reason;
    outcome->reason_logged = attempt->reason_logged;
    outcome->ran_us = attempt->ran_us;
    outcome->frozen_us = attempt->frozen_us;
    outcome->receipt = attempt->receipt;
    outcome->has_outputs = attempt->has_outputs;
    outcome->usage = arena_copy(arena, &attempt->usage, sizeof(Usage));
    outcome->usage->mem_mib = outcome->usage->gpu_mem_mib = outcome->usage->gpu_percent = -1;
    return outcome;
}

Outcome *outcomes_make(const struct worker *worker, struct arena *arena,
                       const struct attempt *attempt)
{
    Outcome *outcome = describe_end(arena, attempt);

    outcome->age_us = attempt->ended_us < 0 ? -1 : clock_steady_us() - attempt->ended_us;
    if (worker->broker_clock_offset_us && attempt->ended_us > 0)
        outcome->ended_us = attempt->ended_us + worker->broker_clock_offset_us;
    if (attempt->has_log) {
        outcome->n_tails = STREAM_COUNT;
        outcome->tails = logs_tails(&worker->logs, arena, log_name_of(attempt->record));
    }
    return outcome;
}

int64_t outcomes_due_us(const struct worker *worker)
{
    int64_t now_us = clock_steady_us(), first_us = NEVER_US;
    const struct attempt *each;
    bool expects_more = false;
    size_t count = 0;

    DL_FOREACH (worker->attempts, each) {
        expects_more |=
            each->state == ATTEMPT_RUNNING && now_us - each->launched_us < JUST_STARTED_US;
        count += each->report_is_due;
        first_us = each->report_is_due ? MIN(first_us, each->ended_us) : first_us;
    }
    if (!count)
        return NEVER_US;
    return expects_more && count < FULL_BATCH_OUTCOMES ? MIN(first_us, now_us) + LONGEST_WAIT_US
                                                       : 0;
}

static void send_batch(struct ending_batch *batch, Outcome **outcomes, size_t count)
{
    endings_sign(batch);
    for (size_t i = 0; i < count; i++)
        connection_send(&batch->worker->connection, MESSAGE_OF(OUTCOME, outcome, outcomes[i]));
    arena_free(batch->arena);
}

void outcomes_send(struct worker *worker)
{
    Outcome *outcomes[ENDING_LIST_MOST];
    struct arena arena = {0};
    struct ending_batch batch = {worker, &arena};
    struct attempt *attempt;
    size_t count = 0;

    if (clock_steady_us() < outcomes_due_us(worker))
        return;
    DL_FOREACH (worker->attempts, attempt) {
        if (!attempt->report_is_due)
            continue;

        Outcome *outcome = outcomes[count++] = outcomes_make(worker, &arena, attempt);

        for (size_t i = 0; i < outcome->n_tails; i++)
            attempt->log_bytes[i] = outcome->tails[i]->offset + outcome->tails[i]->data.len;
        endings_add(&batch, attempt->record, outcome);
        attempt->report_is_due = false;
        if (count == ENDING_LIST_MOST) {
            send_batch(&batch, outcomes, count);
            count = 0;
        }
    }
    send_batch(&batch, outcomes, count);
}

/* The stored outcome has the size of each stream of the log, but none of its text. */
void outcomes_archive(struct worker *worker, const struct attempt *attempt)
{
    LogPart tails[STREAM_COUNT], *pointers[STREAM_COUNT];
    struct arena arena = {0};
    Outcome *outcome = describe_end(&arena, attempt);

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        log_part__init(pointers[stream] = &tails[stream]);
        tails[stream].offset = attempt->log_bytes[stream];
    }
    outcome->tails = pointers;
    outcome->n_tails = STREAM_COUNT;
    outcome->age_us = -1;
    attempt_store_acknowledge(worker->attempt_store, attempt->record, outcome, clock_wall_us());
    arena_free(&arena);
}
