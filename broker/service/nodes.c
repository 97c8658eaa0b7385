#include "broker/service/nodes.h"

#include "base/log.h"
#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/events.h"

void nodes_mark_unreachable(struct broker *broker, struct session *session, const char *why)
{
    uint32_t id = session->principal->id;
    Outcome outcome = OUTCOME__INIT;

    if (!session_is_registered(session))
        return;
    log_line("node %s is unreachable: %s", member_name(session->principal), why);
    event_log_post(
        broker, NULL,
        EVENT_PARTS("node ", member_name(session->principal), " is unreachable: ", "", why));
    session_set_registered(&broker->sessions, session, false);
    deferred_forget_node(broker, id);
    outcome.end_reason = END_REASON__END_REASON_NOT_STARTED;
    VEC_EACH (attempt, session->worker.unsent_starts) {
        outcome.id = attempt;
        core_outcome(broker->core, id, &outcome, broker->now_us);
    }
    session->worker.unsent_starts.len = 0;
    core_node_left(broker->core, id, clock_steady_us());
    /* The assignments that were taken back must not be sent after all. */
    channel_free(&session->channel);
}

void nodes_send_drain(struct broker *broker, const struct node *node)
{
    struct session *worker = session_of_node(&broker->sessions, node->id);

    if (worker)
        session_send(&broker->sessions, worker, MESSAGE_OF(DRAIN, drain, node->record));
}

void nodes_set_drain(struct broker *broker, const struct node *node, const char *actor,
                     const char *reason, int64_t time_us)
{
    core_set_drain(broker->core, node->id, actor, reason, time_us);
    nodes_send_drain(broker, node);
}

bool nodes_must_reconcile(const struct broker *broker, const Principal *worker)
{
    const struct node *node = core_node(broker->core, worker->id);

    return worker->claim->role == ROLE__ROLE_WORKER &&
           (node ? node->record->epoch : 0) != core_totals(broker->core).epoch;
}
