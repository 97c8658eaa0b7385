#include "worker/registration.h"

#include <string.h>
#include <utlist.h>

#include "worker/attempt/endings.h"
#include "worker/attempt/lifecycle.h"
#include "worker/attempt/node_report.h"
#include "worker/attempt/outcomes.h"
#include "worker/keys.h"

/* Tells a broker that was restored from a backup about this node's attempts. */
struct reconciler {
    struct worker *worker;
    struct hash last_request; /* The broker needs each submission only once. */
};

/* The submission goes in a message of its own, since a registration could not hold many. */
static void send_submission(struct reconciler *reconciler, const AttemptRecord *record)
{
    AttemptReport report = *record->attempt_report;
    struct arena arena = {0};

    if (blob_equal(report.request_id, key_blob(reconciler->last_request.bytes)))
        return;
    memcpy(reconciler->last_request.bytes, report.request_id.data, HASH_BYTES);

    const Assignment *shared =
        attempt_store_load_submission(reconciler->worker->attempt_store, &arena, record);

    report.outcome = NULL;
    if (shared) {
        report.submission = codec_pack(&arena, shared);
        connection_send(&reconciler->worker->connection, MESSAGE_OF(RECONCILE, reconcile, &report));
    }
    arena_free(&arena);
}

/* `outcome` is NULL for an attempt that has not ended. */
static AttemptReport *prepare_report(struct reconciler *reconciler, struct arena *arena,
                                     const AttemptRecord *record, Outcome *outcome)
{
    ARENA_NEW(arena, AttemptReport, report, *record->attempt_report);
    struct ending_batch batch = {reconciler->worker, arena};

    send_submission(reconciler, record);
    report->position = record->position;
    report->spec = record->spec;
    report->spec_proof = record->spec_proof;
    report->outcome = outcome;
    if (outcome)
        endings_add(&batch, record, outcome);
    endings_sign(&batch);
    return report;
}

static void reconcile_acknowledged(void *context, const AttemptRecord *record)
{
    struct reconciler *reconciler = context;
    struct arena arena = {0};
    AttemptReport *report =
        prepare_report(reconciler, &arena, record, record->attempt_report->outcome);

    connection_send(&reconciler->worker->connection, MESSAGE_OF(RECONCILE, reconcile, report));
    arena_free(&arena);
    /* Each report needs a signature, so many can take longer than the broker bears silence. */
    if (connection_heartbeat_is_due(&reconciler->worker->connection))
        connection_flush(&reconciler->worker->connection);
}

/* An ended attempt is sent at once, with its outcome. A live one goes in the registration. */
static void reconcile_held(struct reconciler *reconciler, struct arena *arena,
                           const struct attempt *attempt, Registration *registration)
{
    struct worker *worker = reconciler->worker;

    if (!attempt->record)
        return;

    Outcome *outcome =
        attempt->state == ATTEMPT_ENDED ? outcomes_make(worker, arena, attempt) : NULL;
    AttemptReport *report = prepare_report(reconciler, arena, attempt->record, outcome);

    if (outcome)
        connection_send(&worker->connection, MESSAGE_OF(RECONCILE, reconcile, report));
    else
        registration->live[registration->n_live++] = report;
}

void registration_send(struct worker *worker, const Welcome *welcome)
{
    const struct kept_site_policy *site_policy = &worker->verifier.site_policy;
    const struct account_rules *rules = &worker->verifier.rules;
    uint64_t reconcile_from_id = welcome->reconcile_from_id;
    Registration registration = REGISTRATION__INIT;
    struct reconciler reconciler = {worker};
    struct arena arena = {0};
    struct attempt *attempt;
    size_t count;

    DL_COUNT(worker->attempts, attempt, count);
    registration.attempts = ARENA_ARRAY(&arena, AttemptId *, count);
    registration.live = ARENA_ARRAY(&arena, AttemptReport *, count);
    if (reconcile_from_id)
        attempt_store_each_acknowledged(worker->attempt_store, reconcile_from_id,
                                        reconcile_acknowledged, &reconciler);
    DL_FOREACH (worker->attempts, attempt) {
        if (attempt->state == ATTEMPT_ACKNOWLEDGED)
            continue;
        registration.attempts[registration.n_attempts++] = &attempt->id;
        if (reconcile_from_id)
            reconcile_held(&reconciler, &arena, attempt, &registration);
    }
    attempts_report_again(worker);
    health_check_disk(&worker->health, worker->attempt_store);
    registration.inventory = node_report_inventory(worker, &arena);
    registration.condition = node_report_condition(worker, &arena);
    registration.drain = attempt_store_load_drain(worker->attempt_store, &arena);
    registration.keys = keys_report(worker, &arena, welcome->keys);
    registration.instance = worker->instance;
    registration.may_lack_accounts = !rules->run_as || rules->guests.first;
    /* A restored broker may have an older version of the site's policy than this worker. */
    if (site_policy->terms->version > site_policy_read(&arena, welcome->site_policy)->version)
        registration.site_policy = site_policy->file->newest;
    connection_send(&worker->connection, MESSAGE_OF(REGISTRATION, registration, &registration));
    arena_free(&arena);
}
