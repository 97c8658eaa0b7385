/* An operator's commands for a node: drain it, resume it, or declare it lost. */
#include <string.h>
#include <utlist.h>

#include "base/text.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/nodes.h"

/* Returns a warning for the operator, "" if there is none, or NULL on failure. */
static const char *control_node(struct broker *broker, const NodeControl *control,
                                const Principal *caller, const struct node *node,
                                struct error *error)
{
    const char *actor = member_name(caller), *name = name_for(broker, caller, node->name);
    bool was_drained = *node->record->drained_by;

    if (control->action == NODE_ACTION__NODE_ACTION_DRAIN) {
        nodes_set_drain(broker, node, actor, control->reason, broker->now_us);
        return "";
    }
    if (control->action == NODE_ACTION__NODE_ACTION_RESUME) {
        nodes_set_drain(broker, node, NULL, NULL, broker->now_us);
        if (node->reachable && *node->condition->fault)
            return arena_printf(&broker->arena, "node %s stays set aside until this passes: %s",
                                name, node->condition->fault);
        return was_drained ? "" : arena_printf(&broker->arena, "node %s was not drained", name);
    }
    if (control->action != NODE_ACTION__NODE_ACTION_LOSE) {
        error_set(error, "unknown action; upgrade the broker");
    } else if (node->reachable) {
        error_set(error, "node %s is connected, so it is not lost; drain it, and cancel its jobs",
                  name);
    } else {
        core_lose_node(broker->core, node->id, actor, broker->now_us);
        return "";
    }
    return NULL;
}

void handle_control_node(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    static const char *const verbs[] = {[NODE_ACTION__NODE_ACTION_DRAIN] = "drained",
                                        [NODE_ACTION__NODE_ACTION_RESUME] = "resumed",
                                        [NODE_ACTION__NODE_ACTION_LOSE] = "declared lost"};
    const NodeControl *control = request->message->control_node;
    const Principal *worker = member_by_typed_name(
        broker->store, request->arena, session->principal, ROLE__ROLE_WORKER, control->node);
    const struct node *node =
        worker && !worker->status ? core_node(broker->core, worker->id) : NULL;
    const char *warning = NULL;
    const struct allocation *allocation;
    struct error error;
    uint64_t jobs;

    DL_COUNT(node ? node->allocations : NULL, allocation, jobs);
    if (!node)
        error_set(&error, "site %s has no node '%s'; see 'gpool nodes'", session->principal->site,
                  control->node);
    else if (strcmp(worker->site, session->principal->site) != 0)
        error_set(&error, "node %s is of site %s, and only that site's operators can control it",
                  worker->claim->name, worker->site);
    else if (!text_fits(control->reason, DRAIN_REASON_MOST_BYTES))
        error_set(&error, "a reason must be UTF-8 text of at most %d bytes",
                  DRAIN_REASON_MOST_BYTES);
    else
        warning = control_node(broker, control, session->principal, node, &error);
    if (!warning) {
        refuse(request, "%s", error.text);
        return;
    }
    ledger_note_action_on(
        broker, session, arena_printf(request->arena, "%s node ", verbs[control->action]),
        node->name,
        arena_printf(request->arena, "%s%s", *control->reason ? ": " : "", control->reason));
    reply_done(request, jobs, warning);
}
