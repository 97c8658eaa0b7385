#include "worker/attempt/report.h"

#include <utlist.h>

#include "base/clock.h"
#include "worker/attempt/attempt.h"

/*
 * An envelope costs two signatures and two commits, which is about what a short job does. So while
 * other jobs have only just started, and may end as soon, an outcome waits a moment for theirs.
 */
#define JUST_STARTED_US (10 * MILLISECOND_US)
#define LONGEST_WAIT_US (2 * MILLISECOND_US)
enum {
    ENOUGH_OUTCOMES = 3
};

int64_t reports_due_us(const struct worker *worker)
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
    return expects_more && count < ENOUGH_OUTCOMES ? MIN(first_us, now_us) + LONGEST_WAIT_US : 0;
}

void reports_send(struct worker *worker)
{
    struct attempt *attempt;

    if (clock_steady_us() < reports_due_us(worker))
        return;
    DL_FOREACH (worker->attempts, attempt) {
        if (!attempt->report_is_due)
            continue;

        struct arena arena = {0};
        Outcome *outcome = attempt_outcome(worker, &arena, attempt);

        for (size_t i = 0; i < outcome->n_tails; i++)
            attempt->log_bytes[i] = outcome->tails[i]->offset + outcome->tails[i]->data.len;
        connection_send(&worker->connection, MESSAGE_OF(OUTCOME, outcome, outcome));
        attempt->report_is_due = false;
        arena_free(&arena);
    }
}

void reports_add_usage(struct worker *worker, struct arena *arena, Condition *condition)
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
        int64_t ran_us = attempt->state == ATTEMPT_RUNNING ? attempt_run_time_us(attempt) : 0;

        attempt_sample(attempt);
        entry->id = &attempt->id;
        entry->usage = &attempt->usage;
        entry->is_staging = attempt->state == ATTEMPT_STAGING;
        /* Zero would mean that it is not measured. */
        entry->ran_us = MAX(ran_us, 1);
        entry->is_frozen = attempt->state == ATTEMPT_RUNNING && !attempt->told_to_stop &&
                           attempt_is_frozen(attempt);
        entry->staged_percent = attempt->staged_percent;
        condition->attempts[condition->n_attempts++] = entry;
    }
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
    attempt_store_acknowledge(worker->attempt_store, attempt->record, outcome, clock_wall_us());
    arena_free(&arena);
}

void reports_acknowledge(struct worker *worker, const Acknowledgement *acknowledgement)
{
    struct attempt *attempt = attempt_find(worker, acknowledgement->id);

    if (!attempt || attempt_step(&attempt->state, EVENT_ACKNOWLEDGED) != DO_STRIKE)
        return;
    attempt->broker_has_tails = acknowledgement->has_tails;
    if (attempt->record)
        settle(worker, attempt);
}
