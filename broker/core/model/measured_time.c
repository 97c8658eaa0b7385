#include "broker/core/model/measured_time.h"

#include "base/clock.h"
#include "broker/core/model/group_index.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"

/* A job that began this soon after its dispatch keeps the time of the dispatch as its start. */
#define PROMPT_START_US SECOND_US

static int64_t clamp(int64_t value, int64_t most)
{
    return MAX(MIN(value, most), 0);
}

/* Time in which the job did not run does not count against its limit, so the limit comes later. */
static void move_limit(struct core *core, struct run *run)
{
    const Terms *terms = run->record->terms;

    if (run->limit_us == NEVER_US || !terms)
        return;

    int64_t shift_us = run->measured_us - run->ran_us +
                       job_time_limit_s(run->job->request->wanted, terms) * SECOND_US -
                       run->limit_us;

    if (llabs(shift_us) <= PROMPT_START_US)
        return;
    run->limit_us += shift_us;
    run->expected_end_us += shift_us;
    node_reindex(run->node);
    core->changed = true;
}

void measured_time_take_report(struct core *core, struct run *run, const AttemptUsage *report,
                               int64_t now_us)
{
    run->is_frozen = report->is_frozen;
    run->ran_us = clamp(report->ran_us, attempt_elapsed_us(run->record, now_us));
    run->measured_us = now_us;
    move_limit(core, run);
}

/*
 * Returns how long the job can have run since its last report, or its dispatch if there was none.
 */
static int64_t unreported_us(const struct run *run, int64_t now_us)
{
    int64_t since_us =
        run->measured_us ? now_us - run->measured_us : attempt_elapsed_us(run->record, now_us);

    if (run->is_staging || run->is_frozen)
        return 0;
    if (run->node->reachable)
        return MAX(since_us, 0);
    /* An unreachable node may never have started the job, and freezes it when its lease ends. */
    if (!run->measured_us)
        return 0;
    return clamp(since_us, run->record->lease_s ? run->record->lease_s * SECOND_US : NEVER_US);
}

JobRecord measured_time_record(const struct run *run, int64_t now_us)
{
    JobRecord record = job_record(run->job);

    record.is_measured = true;
    record.ran_us = run->ran_us + unreported_us(run, now_us);
    return record;
}

void measured_time_take_outcome(JobRecord *record, const Outcome *outcome, int64_t now_us)
{
    int64_t since_dispatch_us = MAX(attempt_elapsed_us(record, now_us), 0);

    record->is_measured = true;
    record->ran_us = clamp(outcome->ran_us, since_dispatch_us);

    int64_t span_us =
        record->ran_us + clamp(outcome->frozen_us, since_dispatch_us - record->ran_us);
    /*
     * The outcome's age is too small if it lay unread, as it does while the broker is stopped. The
     * node's own time of the end then gives a better bound.
     */
    int64_t ended_us = MIN(now_us - clamp(outcome->age_us, since_dispatch_us),
                           outcome->ended_us > 0 ? outcome->ended_us : NEVER_US);

    if (outcome->age_us >= 0 && attempt_elapsed_us(record, ended_us - span_us) > PROMPT_START_US)
        record->started_us = ended_us - span_us;
    record->ended_us = record->started_us + span_us;
}
