#include "worker/registration.h"

#include <utlist.h>

#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"

static void recall_settled(void *worker, const AttemptRecord *record)
{
    link_send(&((struct worker *)worker)->link, MESSAGE_OF(RECALL, recall, record->recollection));
}

static void recall_held(struct worker *worker, struct arena *arena, const struct attempt *attempt,
                        Registration *registration)
{
    Recollection ended;

    if (!attempt->record)
        return;
    if (attempt->state != ATTEMPT_ENDED) {
        registration->live[registration->n_live++] = attempt->record->recollection;
        return;
    }
    ended = *attempt->record->recollection;
    ended.outcome = attempt_outcome(worker, arena, attempt);
    link_send(&worker->link, MESSAGE_OF(RECALL, recall, &ended));
}

void registration_send(struct worker *worker, const Welcome *welcome)
{
    const struct kept_charter *charter = &worker->admission.charter;
    const struct account_rules *rules = &worker->admission.rules;
    uint64_t recall_from_id = welcome->recall_from_id;
    Registration registration = REGISTRATION__INIT;
    struct arena arena = {0};
    struct attempt *attempt;
    size_t count;

    DL_COUNT(worker->attempts, attempt, count);
    registration.attempts = ARENA_ARRAY(&arena, AttemptId *, count);
    registration.live = ARENA_ARRAY(&arena, Recollection *, count);
    if (recall_from_id)
        ledger_each_settled(worker->ledger, recall_from_id, recall_settled, worker);
    DL_FOREACH (worker->attempts, attempt) {
        if (attempt->state == ATTEMPT_SETTLED)
            continue;
        registration.attempts[registration.n_attempts++] = &attempt->id;
        if (recall_from_id)
            recall_held(worker, &arena, attempt, &registration);
        attempt->report_is_due = attempt_step(&attempt->state, EVENT_RECONNECTED) == DO_REPORT;
    }
    health_check_disk(worker);
    registration.inventory = health_inventory(worker, &arena);
    registration.condition = health_condition(worker, &arena);
    registration.drain = ledger_load_drain(worker->ledger, &arena);
    registration.instance = worker->instance;
    registration.may_lack_accounts = !rules->run_as || rules->guests.first;
    if (charter->terms->version > charter_read(&arena, welcome->charter)->version)
        registration.charter = charter->file->newest;
    link_send(&worker->link, MESSAGE_OF(REGISTRATION, registration, &registration));
    arena_free(&arena);
}
