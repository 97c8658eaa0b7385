#include "worker/registration.h"

#include <utlist.h>

#include "worker/attempt/lifecycle.h"
#include "worker/attempt/node_report.h"
#include "worker/attempt/outcomes.h"
#include "worker/keys.h"

static void reconcile_acknowledged(void *worker, const AttemptRecord *record)
{
    connection_send(&((struct worker *)worker)->connection,
                    MESSAGE_OF(RECONCILE, reconcile, record->attempt_report));
}

/* An ended attempt is sent at once, with its outcome. A live one goes in the registration. */
static void reconcile_held(struct worker *worker, struct arena *arena,
                           const struct attempt *attempt, Registration *registration)
{
    AttemptReport ended;

    if (!attempt->record)
        return;
    if (attempt->state != ATTEMPT_ENDED) {
        registration->live[registration->n_live++] = attempt->record->attempt_report;
        return;
    }
    ended = *attempt->record->attempt_report;
    ended.outcome = outcomes_make(worker, arena, attempt);
    connection_send(&worker->connection, MESSAGE_OF(RECONCILE, reconcile, &ended));
}

void registration_send(struct worker *worker, const Welcome *welcome)
{
    const struct kept_site_policy *site_policy = &worker->verifier.site_policy;
    const struct account_rules *rules = &worker->verifier.rules;
    uint64_t reconcile_from_id = welcome->reconcile_from_id;
    Registration registration = REGISTRATION__INIT;
    struct arena arena = {0};
    struct attempt *attempt;
    size_t count;

    DL_COUNT(worker->attempts, attempt, count);
    registration.attempts = ARENA_ARRAY(&arena, AttemptId *, count);
    registration.live = ARENA_ARRAY(&arena, AttemptReport *, count);
    if (reconcile_from_id)
        attempt_store_each_acknowledged(worker->attempt_store, reconcile_from_id,
                                        reconcile_acknowledged, worker);
    DL_FOREACH (worker->attempts, attempt) {
        if (attempt->state == ATTEMPT_ACKNOWLEDGED)
            continue;
        registration.attempts[registration.n_attempts++] = &attempt->id;
        if (reconcile_from_id)
            reconcile_held(worker, &arena, attempt, &registration);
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
