/* A worker's registration, and its later reports about its node. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "broker/api/handlers.h"
#include "broker/api/nodes/outcomes.h"
#include "broker/api/nodes/reconcile.h"
#include "broker/db/members.h"
#include "broker/service/account_checks.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/disconnect.h"
#include "broker/service/events.h"
#include "broker/service/nodes.h"
#include "broker/service/sealing_keys.h"
#include "broker/service/site_policies.h"
#include "store/discovery.h"

static void stop_unexpected_attempts(struct broker *broker, struct session *session)
{
    Stop stop = STOP__INIT;

    VEC_EACH (unexpected_attempt,
              core_node(broker->core, session->principal->id)->unexpected_attempts) {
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

/* If the worker could not read its GPUs this time, the node keeps those that it had. */
static void save_inventory(struct store *store, struct core *core, const Principal *worker,
                           const Inventory *inventory)
{
    const struct node *node = core_node(core, worker->id);
    Inventory whole = *inventory;

    if (inventory->gpus_unknown && node) {
        whole.gpus = node->inventory->gpus;
        whole.n_gpus = node->inventory->n_gpus;
    }
    discovery_update(store, worker->site, worker->id, &whole);
    core_put_node(core, worker->id, member_name(worker), worker->site, &whole);
}

static void take_condition(struct broker *broker, struct session *session,
                           const Condition *reported)
{
    const struct node *node = core_node(broker->core, session->principal->id);
    Condition *condition = arena_copy(&broker->arena, reported, sizeof(*reported));

    if (!*condition->fault)
        condition->fault = (char *)sealing_keys_fault(session);
    if (strcmp(condition->fault, node->condition->fault) != 0) {
        const char *before = *condition->fault ? "node " : "the fault of node ";
        const char *after = *condition->fault ? " is set aside: " : " has passed";

        session_log(session, "%s%s%s%s", before, node->name, after, condition->fault);
        event_log_post(broker, NULL, EVENT_PARTS(before, node->name, after, "", condition->fault));
    }
    broker->event_log.reports++;
    core_node_condition(broker->core, node->id, condition, broker->now_us);
}

/* A job that was requeued while its node was unreachable resumes there, if it is still waiting. */
static void resume_frozen(struct broker *broker, uint32_t node_id, const Condition *condition)
{
    for (size_t i = 0; i < condition->n_attempts; i++) {
        const AttemptId *id = condition->attempts[i]->id;
        const JobRecord *attempt =
            condition->attempts[i]->is_frozen
                ? requeued_attempt(broker->store, &broker->arena, node_id, id)
                : NULL;

        if (!attempt || !core_resume_frozen(broker->core, id->job_id, attempt, broker->now_us))
            continue;
        store_delete(broker->store, TABLE_ATTEMPTS, key_of_ids(id->job_id, id->serial));
        log_line("job %" PRIu64 " goes on, since nothing has taken its place", id->job_id);
        event_log_post_job(broker, id->job_id, JOB_STATE__RUNNING, node_id);
    }
}

/*
 * The broker and the worker both keep the last drain or resume. After a restore, the worker's may
 * be the later one.
 */
static void compare_drains(struct broker *broker, const Principal *worker, const NodeRecord *kept)
{
    const struct node *node = core_node(broker->core, worker->id);
    int64_t kept_us = kept ? kept->drain_changed_us : 0;

    if (kept && kept_us > node->record->drain_changed_us && nodes_must_reconcile(broker, worker) &&
        text_fits(kept->drained_by, FULL_NAME_MAX_BYTES) &&
        text_fits(kept->drain_reason, DRAIN_REASON_MOST_BYTES))
        nodes_set_drain(broker, node, *kept->drained_by ? kept->drained_by : NULL,
                        kept->drain_reason, kept_us);
    else if (kept || node->record->drain_changed_us || *node->record->drained_by)
        nodes_send_drain(broker, node);
}

void handle_registration(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Registration *registration = request->message->registration;
    const Inventory *inventory = registration->inventory;
    const Principal *worker = session->principal;
    struct session *earlier = session_of_node(&broker->sessions, worker->id);
    struct error error;

    if (!inventory_validate(inventory, &error) ||
        !condition_validate(registration->condition, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    site_policy_take_from_worker(broker, session, registration->site_policy);
    if (session->deny_reason || session->bulk.kind != BULK_NONE)
        return;
    if (earlier && earlier->worker.instance != registration->instance) {
        /*
         * Sending to the earlier worker shows whether it is dead. If it is, its session ends, and
         * this worker's next try succeeds.
         */
        session_send(&broker->sessions, earlier,
                     MESSAGE_OF(HEARTBEAT, heartbeat, &(Heartbeat)HEARTBEAT__INIT));
        refuse(request,
               "node %s is still connected; if this state folder is a copy, remove it and "
               "join afresh",
               worker->claim->name);
        return;
    }
    if (earlier && earlier != session)
        broker_disconnect(broker, earlier, "it connected again");
    session->worker.instance = registration->instance;
    session->worker.may_lack_accounts = registration->may_lack_accounts;
    sealing_keys_take_report(broker, session, registration->keys);
    session_set_registered(&broker->sessions, session, true);
    save_inventory(broker->store, broker->core, worker, inventory);
    compare_drains(broker, worker, registration->drain);
    reconcile_live(broker, session, registration);
    resume_frozen(broker, worker->id, registration->condition);
    take_condition(broker, session, registration->condition);
    core_node_arrived(broker->core, worker->id, registration->attempts, registration->n_attempts,
                      broker->now_us);
    deferred_forget_node(broker, worker->id);
    log_line("node %s is up: %zu GPU%s, %u core%s, %s of memory", member_name(worker),
             inventory->n_gpus, plural(inventory->n_gpus), inventory->cpus, plural(inventory->cpus),
             format_size(inventory->mem_mib).text);
    event_log_post(broker, NULL, EVENT_PARTS("node ", member_name(worker), " is up"));
    /*
     * The stops go first, since the worker renews the leases of all its attempts when it gets Done.
     */
    stop_unexpected_attempts(broker, session);
    reply_done(request, 1, "");
}

void handle_report(const struct request *request)
{
    const NodeReport *report = request->message->report;
    struct error error;

    if ((report->inventory && !inventory_validate(report->inventory, &error)) ||
        !condition_validate(report->condition, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    if (report->inventory)
        save_inventory(request->broker->store, request->broker->core, request->session->principal,
                       report->inventory);
    take_condition(request->broker, request->session, report->condition);
}

void handle_check_account(const struct request *request)
{
    account_checks_take_answer(request->broker, request->session, request->message->check_account);
}
