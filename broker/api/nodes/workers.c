#include "broker/api/nodes/workers.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "broker/api/auth/site_policies.h"
#include "broker/api/nodes/reconcile.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/log_relay.h"
#include "store/discovery.h"

enum {
    DRAIN_REASON_MOST_BYTES = 256
};

void nodes_lose_worker(struct broker *broker, struct session *session, const char *why)
{
    uint32_t id = session->principal->id;
    Outcome outcome = OUTCOME__INIT;

    if (!session->registered)
        return;
    log_line("node %s is unreachable: %s", member_name(session->principal), why);
    event_log_post(broker, NULL, "node %s is unreachable: %s", member_name(session->principal),
                   why);
    session_set_registered(&broker->sessions, session, false);
    log_relay_forget_node(broker, id);
    outcome.end_reason = END_REASON__END_REASON_NOT_STARTED;
    VEC_EACH (attempt, session->unsent_starts) {
        outcome.id = attempt;
        core_outcome(&broker->core, id, &outcome, broker->now_us);
    }
    session->unsent_starts.len = 0;
    core_node_left(&broker->core, id, clock_steady_us());
    channel_free(&session->channel);
}

static void stop_unexpected_attempts(struct broker *broker, struct session *session)
{
    Stop stop = STOP__INIT;

    VEC_EACH (unexpected_attempt,
              cluster_node(&broker->core.cluster, session->principal->id)->unexpected_attempts) {
        const JobRecord *record =
            store_load(broker->store, TABLE_JOBS, key_of_id(unexpected_attempt->job_id),
                       &broker->arena, &job_record__descriptor);

        stop.id = unexpected_attempt;
        stop.given_up = !record || record->state != JOB_STATE__CANCELLED;
        stop.reason = record && *record->ended_by
                          ? record->reason
                          : "stopped by the broker, which does not have it running on this node";
        session_send(&broker->sessions, session, MESSAGE_OF(STOP, stop, &stop));
    }
}

static void nodes_file(struct broker *broker, const Principal *worker, const Inventory *inventory)
{
    const struct node *node = cluster_node(&broker->core.cluster, worker->id);
    Inventory whole = *inventory;

    if (inventory->gpus_unknown && node) {
        whole.gpus = node->inventory->gpus;
        whole.n_gpus = node->inventory->n_gpus;
    }
    discovery_file(broker->store, worker->site, worker->id, &whole);
    core_put_node(&broker->core, worker->id, member_name(worker), worker->site, &whole);
}

static void take_condition(struct broker *broker, struct session *session,
                           const Condition *condition)
{
    const struct node *node = cluster_node(&broker->core.cluster, session->principal->id);

    if (strcmp(condition->fault, node->condition->fault) != 0) {
        const char *has_changes_for_waiters =
            *condition->fault
                ? arena_printf(&broker->arena, "node %s is set aside: %s", node->name,
                               condition->fault)
                : arena_printf(&broker->arena, "the fault of node %s has passed", node->name);

        session_log(session, "%s", has_changes_for_waiters);
        event_log_post(broker, NULL, "%s", has_changes_for_waiters);
    }
    broker->event_log.reports++;
    core_node_condition(&broker->core, node->id, condition, broker->now_us);
}

/* The saved record of an attempt on this node whose job was requeued, or NULL. */
static const JobRecord *requeued_attempt(struct broker *broker, uint32_t node_id,
                                         const AttemptId *id)
{
    const JobRecord *attempt =
        store_load(broker->store, TABLE_ATTEMPTS, key_of_ids(id->job_id, id->serial),
                   &broker->arena, &job_record__descriptor);

    return attempt && attempt->node_id == node_id && attempt->epoch == id->epoch ? attempt : NULL;
}

/* A job that was requeued while its node was silent goes on there, if it is still waiting. */
static void take_up_frozen(struct broker *broker, uint32_t node_id, const Condition *condition)
{
    for (size_t i = 0; i < condition->n_attempts; i++) {
        const AttemptId *id = condition->attempts[i]->id;
        const JobRecord *attempt =
            condition->attempts[i]->is_frozen ? requeued_attempt(broker, node_id, id) : NULL;

        if (!attempt || !core_take_up_frozen(&broker->core, id->job_id, attempt, broker->now_us))
            continue;
        store_delete(broker->store, TABLE_ATTEMPTS, key_of_ids(id->job_id, id->serial));
        log_line("job %" PRIu64 " goes on, since nothing has taken its place", id->job_id);
        event_log_post_job(broker, id->job_id, JOB_STATE__RUNNING, node_id);
    }
}

static void send_drain(struct broker *broker, const struct node *node)
{
    struct session *worker = session_of_node(&broker->sessions, node->id);

    if (worker)
        session_send(&broker->sessions, worker, MESSAGE_OF(DRAIN, drain, node->record));
}

void nodes_set_drain(struct broker *broker, const struct node *node, const char *actor,
                     const char *reason, int64_t time_us)
{
    node->record->drain_changed_us = time_us;
    core_drain_node(&broker->core, node->id, actor, reason);
    send_drain(broker, node);
}

/* Each end keeps the last drain or resume. After a restore, the worker's can be the later one. */
static void compare_drains(struct broker *broker, const Principal *worker, const NodeRecord *kept)
{
    const struct node *node = cluster_node(&broker->core.cluster, worker->id);
    int64_t kept_us = kept ? kept->drain_changed_us : 0;

    if (kept && kept_us > node->record->drain_changed_us && reconcile_is_due(broker, worker) &&
        text_fits(kept->drained_by, FULL_NAME_MAX_BYTES) &&
        text_fits(kept->drain_reason, DRAIN_REASON_MOST_BYTES))
        nodes_set_drain(broker, node, *kept->drained_by ? kept->drained_by : NULL,
                        kept->drain_reason, kept_us);
    else if (kept || node->record->drain_changed_us || *node->record->drained_by)
        send_drain(broker, node);
}

void handle_registration(struct broker *broker, struct session *session, const Message *message)
{
    const Registration *registration = message->registration;
    const Inventory *inventory = registration->inventory;
    const Principal *worker = session->principal;
    struct session *earlier = session_of_node(&broker->sessions, worker->id);
    struct error error;

    if (!inventory_validate(inventory, &error) ||
        !condition_validate(registration->condition, &error)) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }
    site_policies_learn(broker, session, registration->site_policy);
    if (session->deny_reason || session->bulk.kind != BULK_NONE)
        return;
    if (earlier && earlier->instance != registration->instance) {
        /* If the earlier one is dead, this fails, and the newcomer's next try succeeds. */
        session_send(&broker->sessions, earlier,
                     MESSAGE_OF(HEARTBEAT, heartbeat, &(Heartbeat)HEARTBEAT__INIT));
        session_refuse(&broker->sessions, session,
                       "node %s is still connected; if this state folder is a copy, remove it and "
                       "join afresh",
                       worker->claim->name);
        return;
    }
    if (earlier && earlier != session)
        broker_hang_up(broker, earlier, "it connected again");
    session->instance = registration->instance;
    session->may_lack_accounts = registration->may_lack_accounts;
    session_set_registered(&broker->sessions, session, true);
    nodes_file(broker, worker, inventory);
    compare_drains(broker, worker, registration->drain);
    reconcile_live(broker, session, registration);
    take_up_frozen(broker, worker->id, registration->condition);
    take_condition(broker, session, registration->condition);
    core_node_arrived(&broker->core, worker->id, registration->attempts, registration->n_attempts,
                      broker->now_us);
    log_relay_forget_node(broker, worker->id);
    log_line("node %s is up: %zu GPU%s, %u core%s, %s of memory", member_name(worker),
             inventory->n_gpus, plural(inventory->n_gpus), inventory->cpus, plural(inventory->cpus),
             format_size(inventory->mem_mib).text);
    event_log_post(broker, NULL, "node %s is up", member_name(worker));
    /* First, since the worker takes `done` to renew the lease of all that it holds. */
    stop_unexpected_attempts(broker, session);
    session_done(&broker->sessions, session, 1, "");
}

void handle_report(struct broker *broker, struct session *session, const Message *message)
{
    const NodeReport *report = message->report;
    struct error error;

    if ((report->inventory && !inventory_validate(report->inventory, &error)) ||
        !condition_validate(report->condition, &error)) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }
    if (report->inventory)
        nodes_file(broker, session->principal, report->inventory);
    take_condition(broker, session, report->condition);
}

bool outcome_is_well_formed(const Outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_tails; i++)
        if (outcome->tails[i]->data.len > LOG_TAIL_BYTES)
            return false;
    return outcome->id && strlen(outcome->reason) <= NOTE_MOST_BYTES &&
           !(outcome->usage && outcome->usage->base.n_unknown_fields);
}

/* A job that finished out of reach need not run again, if it has not started to. */
static void take_late_outcome(struct broker *broker, uint32_t node_id, const Outcome *outcome)
{
    const JobRecord *attempt = requeued_attempt(broker, node_id, outcome->id);

    if (attempt && core_late_outcome(&broker->core, attempt, outcome, broker->now_us))
        store_delete(broker->store, TABLE_ATTEMPTS,
                     key_of_ids(outcome->id->job_id, outcome->id->serial));
}

/* Anyone who reads it checks it again; this only keeps rubbish out of the store. */
static bool receipt_holds(const Signed *receipt, const Principal *worker)
{
    return receipt && receipt->body.len <= NOTE_MOST_BYTES && !receipt->base.n_unknown_fields &&
           signed_holds(receipt, worker->claim->key.data, PURPOSE_RECEIPT);
}

void handle_outcome(struct broker *broker, struct session *session, const Message *message)
{
    Outcome *outcome = message->outcome;
    Acknowledgement reply = ACKNOWLEDGEMENT__INIT;
    uint32_t node_id = session->principal->id;

    if (!outcome_is_well_formed(outcome)) {
        session_refuse(&broker->sessions, session, "a job's outcome is malformed");
        return;
    }

    if (!receipt_holds(outcome->receipt, session->principal))
        outcome->receipt = NULL;

    bool was_unfinished = core_job(&broker->core, outcome->id->job_id) != NULL;

    if (was_unfinished && !core_attempt(&broker->core, node_id, outcome->id))
        take_late_outcome(broker, node_id, outcome);
    core_outcome(&broker->core, node_id, outcome, broker->now_us);
    reply.id = outcome->id;
    reply.has_tails = was_unfinished && !core_job(&broker->core, outcome->id->job_id) &&
                      log_relay_save_tails(broker, outcome);
    session_send(&broker->sessions, session, MESSAGE_OF(ACKNOWLEDGE, acknowledge, &reply));
}

/* Returns what the operator should know, or NULL after a refusal. */
static const char *control_node(struct broker *broker, const NodeControl *order, const char *actor,
                                const struct node *node, struct error *error)
{
    bool was_drained = *node->record->drained_by;

    if (order->action == NODE_ACTION__NODE_ACTION_DRAIN) {
        nodes_set_drain(broker, node, actor, order->reason, broker->now_us);
        return "";
    }
    if (order->action == NODE_ACTION__NODE_ACTION_RESUME) {
        nodes_set_drain(broker, node, NULL, NULL, broker->now_us);
        if (node->reachable && *node->condition->fault)
            return arena_printf(&broker->arena, "node %s stays set aside until this passes: %s",
                                node->name, node->condition->fault);
        return was_drained ? ""
                           : arena_printf(&broker->arena, "node %s was not drained", node->name);
    }
    if (order->action != NODE_ACTION__NODE_ACTION_LOSE) {
        error_set(error, "unknown action; upgrade the broker");
    } else if (node->reachable) {
        error_set(error, "node %s is connected, so it is not lost; drain it, and cancel its jobs",
                  node->name);
    } else {
        core_lose_node(&broker->core, node->id, actor, broker->now_us);
        return "";
    }
    return NULL;
}

void handle_control_node(struct broker *broker, struct session *session, const Message *message)
{
    static const char *const verbs[] = {[NODE_ACTION__NODE_ACTION_DRAIN] = "drained",
                                        [NODE_ACTION__NODE_ACTION_RESUME] = "resumed",
                                        [NODE_ACTION__NODE_ACTION_LOSE] = "declared lost"};
    const NodeControl *order = message->control_node;
    const Principal *worker =
        member_meant(broker, session->principal, ROLE__ROLE_WORKER, order->node);
    const struct node *node =
        worker && !worker->status ? cluster_node(&broker->core.cluster, worker->id) : NULL;
    const char *warning = NULL;
    const struct run *run;
    struct error error;
    uint64_t jobs;

    DL_COUNT(node ? node->runs : NULL, run, jobs);
    if (!node)
        error_set(&error, "site %s has no node '%s'; see 'gpool nodes'", session->principal->site,
                  order->node);
    else if (strcmp(worker->site, session->principal->site) != 0)
        error_set(&error,
                  "node %s is of site %s, and only that site's operators have power over it",
                  worker->claim->name, worker->site);
    else if (!text_fits(order->reason, DRAIN_REASON_MOST_BYTES))
        error_set(&error, "a reason must be UTF-8 text of at most %d bytes",
                  DRAIN_REASON_MOST_BYTES);
    else
        warning = control_node(broker, order, member_name(session->principal), node, &error);
    if (!warning) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }
    ledger_note_action(broker, session, "%s node %s%s%s", verbs[order->action], node->name,
                       *order->reason ? ": " : "", order->reason);
    session_done(&broker->sessions, session, jobs, warning);
}
