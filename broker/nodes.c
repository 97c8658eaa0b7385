#include "broker/nodes.h"

#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/units.h"
#include "broker/log_relay.h"
#include "broker/members.h"
#include "store/discovery.h"

enum {
    REASON_MOST_BYTES = 1024
};

void nodes_lose_worker(struct broker *broker, struct session *session, const char *why)
{
    uint32_t id = session->principal->id;
    Outcome outcome = OUTCOME__INIT;

    if (!session->registered)
        return;
    log_line("node %s is unreachable: %s", session->principal->claim->name, why);
    session_set_registered(&broker->sessions, session, false);
    core_node_left(&broker->core, id);
    log_relay_forget_node(broker, id);
    outcome.ending = ENDING__ENDING_NOT_STARTED;
    VEC_EACH (attempt, session->unsent_starts) {
        outcome.id = attempt;
        core_outcome(&broker->core, id, &outcome, broker->now_us);
    }
    session->unsent_starts.len = 0;
    channel_free(&session->channel);
}

static void stop_strays(struct broker *broker, struct session *session,
                        const Registration *registration)
{
    Stop stop = STOP__INIT;

    stop.reason = "stopped, since the broker does not have it running on this node";
    for (size_t i = 0; i < registration->n_attempts; i++) {
        stop.id = registration->attempts[i];
        if (!core_attempt(&broker->core, session->principal->id, stop.id))
            session_send(&broker->sessions, session, MESSAGE_OF(STOP, stop, &stop));
    }
}

void handle_registration(struct broker *broker, struct session *session, const Message *message)
{
    const Registration *registration = message->registration;
    const Inventory *inventory = registration->inventory;
    const Principal *worker = session->principal;
    struct session *earlier = session_of_node(&broker->sessions, worker->id);
    struct error error;

    if (!inventory_validate(inventory, &error)) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }
    if (earlier && earlier->instance != registration->instance) {
        /* If the earlier one is dead, this fails, and the newcomer's next try succeeds. */
        session_send(&broker->sessions, earlier, EMPTY_MESSAGE(HEARTBEAT, heartbeat));
        session_refuse(&broker->sessions, session,
                       "node %s is still connected; if this state folder is a copy, remove it and "
                       "join afresh",
                       worker->claim->name);
        return;
    }
    if (earlier && earlier != session)
        broker_hang_up(broker, earlier, "it connected again");
    session->instance = registration->instance;
    session_set_registered(&broker->sessions, session, true);
    discovery_file(broker->store, worker->site, worker->id, inventory);
    core_put_node(&broker->core, worker->id, worker->claim->name, worker->site, inventory);
    core_node_arrived(&broker->core, worker->id, registration->attempts, registration->n_attempts);
    log_relay_forget_node(broker, worker->id);
    log_line("node %s is up: %zu GPU%s, %u core%s, %s of memory", worker->claim->name,
             inventory->n_gpus, plural(inventory->n_gpus), inventory->cpus, plural(inventory->cpus),
             format_size(inventory->mem_mib).text);
    session_done(&broker->sessions, session, 1, "");
    stop_strays(broker, session, registration);
}

static bool outcome_is_well_formed(const Outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_tails; i++)
        if (outcome->tails[i]->data.len > LOG_TAIL_BYTES)
            return false;
    return outcome->id && strlen(outcome->reason) <= REASON_MOST_BYTES;
}

void handle_outcome(struct broker *broker, struct session *session, const Message *message)
{
    const Outcome *outcome = message->outcome;
    uint32_t node_id = session->principal->id;

    if (!outcome_is_well_formed(outcome)) {
        session_refuse(&broker->sessions, session, "a job's outcome is malformed");
        return;
    }
    if (core_attempt(&broker->core, node_id, outcome->id))
        log_relay_save_tails(broker, outcome);
    core_outcome(&broker->core, node_id, outcome, broker->now_us);
    session_send(&broker->sessions, session, MESSAGE_OF(ACKNOWLEDGE, acknowledge, outcome->id));
}

void handle_list_nodes(struct broker *broker, struct session *session, const Message *message)
{
    const struct tree *nodes = &broker->core.cluster.nodes;
    NodeList list = NODE_LIST__INIT;

    (void)message;
    list.nodes = ARENA_ARRAY(&broker->arena, NodeInfo *, tree_size(nodes));
    TREE_EACH (node, nodes, struct node, in_cluster) {
        ARENA_NEW(&broker->arena, NodeInfo, info, NODE_INFO__INIT);
        const struct run *run;

        info->name = (char *)node->name;
        info->site = (char *)node->site;
        info->reachable = node->reachable;
        info->inventory = node->inventory;
        info->free_gpus = (uint32_t)node_free_gpus(node);
        info->free_cpus = (uint32_t)MAX(node->free_cpus, 0);
        info->free_mem_mib = (uint64_t)MAX(node->free_mem_mib, 0);
        DL_COUNT(node->runs, run, info->jobs);
        list.nodes[list.n_nodes++] = info;
    }
    session_send(&broker->sessions, session, MESSAGE_OF(NODES, nodes, &list));
}

struct gpu_listing {
    struct broker *broker;
    const GpuQuery *query;
    VEC(GpuInfo *) found;
    const Principal *user; /* of the last allocated GPU, and so likely of the next */
};

static void list_gpu(void *context, uint32_t node_id, Gpu *gpu)
{
    struct gpu_listing *listing = context;
    struct broker *broker = listing->broker;
    const struct node *node = cluster_node(&broker->core.cluster, node_id);
    const struct run *run = node_device(node, gpu->uuid)->run;

    if ((*listing->query->site && strcmp(listing->query->site, node->site) != 0) ||
        (listing->query->only_free && (run || gpu->faulty || !node->reachable)))
        return;

    ARENA_NEW(&broker->arena, GpuInfo, info, GPU_INFO__INIT);

    info->gpu = gpu;
    info->node = (char *)node->name;
    info->site = (char *)node->site;
    info->reachable = node->reachable;
    if (run) {
        uint32_t user_id = run->job->submission->user->id;

        if (!listing->user || listing->user->id != user_id)
            listing->user = member_by_id(broker->store, &broker->arena, user_id);
        info->job_id = run->job->id;
        info->user = listing->user->claim->name;
    }
    VEC_PUSH(listing->found, info);
}

void handle_list_gpus(struct broker *broker, struct session *session, const Message *message)
{
    struct gpu_listing listing = {.broker = broker, .query = message->list_gpus};
    GpuList list = GPU_LIST__INIT;

    if (strlen(listing.query->model) > GPU_MODEL_MAX_BYTES) {
        session_refuse(&broker->sessions, session, "a GPU model can have at most %d bytes",
                       GPU_MODEL_MAX_BYTES);
        return;
    }
    discovery_find_gpus(broker->store, &broker->arena, listing.query->model,
                        listing.query->min_mem_mib, list_gpu, &listing);
    list.n_gpus = listing.found.len;
    list.gpus = listing.found.items;
    session_send(&broker->sessions, session, MESSAGE_OF(GPUS, gpus, &list));
    VEC_FREE(listing.found);
}

void handle_summarize(struct broker *broker, struct session *session, const Message *message)
{
    Summary summary = SUMMARY__INIT;

    (void)message;
    summary.pid = (uint32_t)getpid();
    summary.running = broker->core.queue.running;
    summary.waiting = broker->core.queue.waiting;
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster) {
        summary.nodes++;
        summary.nodes_up += node->reachable;
        summary.gpus += (uint32_t)node->inventory->n_gpus;
        summary.free_gpus += node->reachable ? (uint32_t)node_free_gpus(node) : 0;
    }
    session_send(&broker->sessions, session, MESSAGE_OF(SUMMARY, summary, &summary));
}
