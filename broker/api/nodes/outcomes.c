#include "broker/api/nodes/outcomes.h"

#include <string.h>

#include "broker/api/handlers.h"
#include "broker/service/disk_space.h"
#include "proto/model/log_part.h"

enum {
    ENDING_MOST_BYTES = 2 * NOTE_MOST_BYTES + 1024
};

/* Only the job's readers can verify an ending, since that takes the job's key. */
static bool ending_is_well_formed(const SignedEnding *ending)
{
    return ending->list && !ending->worker &&
           signed_ending__get_packed_size(ending) <= ENDING_MOST_BYTES;
}

bool outcome_is_well_formed(const Outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_tails; i++) {
        const LogPart *tail = outcome->tails[i];

        if (log_part_size(tail) > LOG_TAIL_BYTES ||
            (outcome->ending ? tail->data.len : tail->sealed.len))
            return false;
    }
    return outcome->id && strlen(outcome->reason) <= NOTE_MOST_BYTES &&
           !(outcome->usage && outcome->usage->base.n_unknown_fields) &&
           (!outcome->ending || ending_is_well_formed(outcome->ending));
}

void outcome_note_signer(const Outcome *outcome, const Principal *worker)
{
    if (outcome->ending)
        outcome->ending->signer = worker->claim->transport_key;
}

bool outcome_save_log_tails(struct broker *broker, const Outcome *outcome)
{
    for (size_t i = 0; i < MIN(outcome->n_tails, STREAM_COUNT); i++) {
        blob tail = outcome->ending ? outcome->tails[i]->sealed : outcome->tails[i]->data;

        if (tail.len && !disk_has_room(broker, tail.len, 0))
            return false;
        if (tail.len)
            store_put(broker->store, TABLE_LOG_TAILS, key_of_ids(outcome->id->job_id, i), tail);
    }
    return true;
}

const JobRecord *requeued_attempt(struct store *store, struct arena *arena, uint32_t node_id,
                                  const AttemptId *id)
{
    const JobRecord *attempt = store_load(store, TABLE_ATTEMPTS, key_of_ids(id->job_id, id->serial),
                                          arena, &job_record__descriptor);

    return attempt && attempt->node_id == node_id && attempt->epoch == id->epoch ? attempt : NULL;
}

/*
 * A job that was requeued while its node was unreachable may have finished there. If it has not
 * started again, that outcome counts.
 */
static void take_late_outcome(struct broker *broker, uint32_t node_id, const Outcome *outcome)
{
    const JobRecord *attempt =
        requeued_attempt(broker->store, &broker->arena, node_id, outcome->id);

    if (attempt && core_late_outcome(broker->core, attempt, outcome, broker->now_us))
        store_delete(broker->store, TABLE_ATTEMPTS,
                     key_of_ids(outcome->id->job_id, outcome->id->serial));
}

/* Readers verify a receipt themselves. This check only keeps invalid ones out of the store. */
void outcome_drop_invalid_receipt(Outcome *outcome, const Principal *worker)
{
    const Signed *receipt = outcome->receipt;

    if (receipt && (receipt->body.len > NOTE_MOST_BYTES || receipt->base.n_unknown_fields ||
                    !signed_verify(receipt, worker->claim->key.data, PURPOSE_RECEIPT)))
        outcome->receipt = NULL;
}

void handle_outcome(const struct request *request)
{
    struct broker *broker = request->broker;
    Outcome *outcome = request->message->outcome;
    Acknowledgement acknowledgement = ACKNOWLEDGEMENT__INIT;
    uint32_t node_id = request->session->principal->id;

    if (!outcome_is_well_formed(outcome)) {
        refuse(request, "a job's outcome is malformed");
        return;
    }
    outcome_note_signer(outcome, request->session->principal);
    outcome_drop_invalid_receipt(outcome, request->session->principal);

    bool was_unfinished = core_job(broker->core, outcome->id->job_id) != NULL;

    if (was_unfinished && !core_attempt(broker->core, node_id, outcome->id))
        take_late_outcome(broker, node_id, outcome);
    core_outcome(broker->core, node_id, outcome, broker->now_us);
    acknowledgement.id = outcome->id;
    acknowledgement.has_tails = was_unfinished && !core_job(broker->core, outcome->id->job_id) &&
                                outcome_save_log_tails(broker, outcome);
    reply(request, MESSAGE_OF(ACKNOWLEDGE, acknowledge, &acknowledgement));
}
