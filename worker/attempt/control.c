#include "worker/attempt/control.h"

#include <inttypes.h>
#include <signal.h>
#include <utlist.h>

#include "base/log.h"
#include "proto/auth/delegation.h"
#include "worker/attempt/table.h"

void control_signal(struct worker *worker, const JobSignal *signal)
{
    const struct attempt *attempt = attempts_find(worker, signal->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING && signal->number && signal->number < NSIG &&
        (unsigned)signal->scope < SCOPE_COUNT)
        supervisor_signal(attempt->supervisor, (int)signal->number,
                          (enum signal_scope)signal->scope);
}

void control_warn(struct worker *worker, const Stop *warning)
{
    const struct attempt *attempt = attempts_find(worker, warning->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING)
        supervisor_notify(attempt->supervisor, warning->reason);
}

static void pace_output(struct worker *worker, const LogQuery *query)
{
    uint64_t limits[STREAM_COUNT];
    const struct attempt *attempt;

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        limits[stream] = query->offsets[stream] + worker->logs.most_unread_bytes;
    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state == ATTEMPT_RUNNING && attempt->id.job_id == query->job->id &&
            attempt->id.serial == query->serial)
            supervisor_allow_output(attempt->supervisor, limits);
}

void control_read_log(struct worker *worker, const LogQuery *query)
{
    if (!query->job || query->n_offsets != STREAM_COUNT)
        return;

    AttemptId id =
        attempt_id_of(query->job->id, &(JobRecord){.serial = query->serial, .epoch = query->epoch});
    struct log_source source = {{id.job_id, id.serial}};
    struct arena arena = {0};
    const AttemptRecord *record = attempt_store_load(worker->attempt_store, &arena, &id);
    const Outcome *outcome = record ? record->attempt_report->outcome : NULL;

    if (record && attempt_record_results_key(record, &source.key))
        source.name = log_name_of(record);
    for (size_t i = 0; outcome && i < MIN(outcome->n_tails, STREAM_COUNT); i++)
        source.least_bytes[i] = outcome->tails[i]->offset;
    arena_free(&arena);
    if (query->is_pacing)
        pace_output(worker, query);
    logs_read(&worker->logs, &worker->connection, query, &source);
}

/*
 * The broker may have given up on an attempt that it told to stop. Its supervisor may not have
 * started the job yet, and a renewed lease would let it do so.
 */
static bool may_renew(const struct attempt *attempt)
{
    return attempt->state == ATTEMPT_RUNNING && !attempt->told_to_stop;
}

void control_renew_leases(struct worker *worker)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        if (!may_renew(attempt))
            continue;
        /* When a report shows a frozen attempt, the broker answers with a thaw or a stop. */
        if (attempt_is_frozen(attempt))
            worker->health.must_report = true;
        else
            supervisor_renew(attempt->supervisor, worker->contact_us);
    }
}

void control_thaw(struct worker *worker, const AttemptId *id)
{
    const struct attempt *attempt = attempts_find(worker, id);

    if (!attempt || !may_renew(attempt) || !worker->registered || !attempt_is_frozen(attempt))
        return;
    supervisor_renew(attempt->supervisor, worker->contact_us);
    /* The last contact can be so old that the new lease has run out too. */
    if (attempt_is_frozen(attempt))
        return;
    log_line("job %" PRIu64 " continues; it was frozen when its lease ran out", id->job_id);
    worker->health.must_report = true;
}

void control_outdate_credentials(struct worker *worker)
{
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        attempt->has_old_credential = attempt->record != NULL;
}

void control_renew_credentials(struct worker *worker)
{
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        if (!attempt->has_old_credential || attempt->state != ATTEMPT_RUNNING)
            continue;

        JobCredential addition = JOB_CREDENTIAL__INIT;
        Claim user = CLAIM__INIT;
        struct arena arena = {0};

        user.key = attempt->record->user_key;
        user.transport_key = attempt->record->attempt_report->user_transport_key;
        addition.keyring = delegation_pair_keys(&arena, worker->member.keyring, &user);
        supervisor_add_to_credential(attempt->supervisor, codec_pack(&arena, &addition));
        attempt->has_old_credential = false;
        arena_free(&arena);
    }
}
