#include "broker/listings.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "base/units.h"
#include "broker/disk.h"
#include "broker/members.h"
#include "store/discovery.h"

static void add_clause(struct arena *arena, char **text, const char *clause)
{
    *text = arena_printf(arena, "%s%s%s", *text, **text ? "; " : "", clause);
}

/* Why the node takes no jobs, beyond being unreachable. */
static char *reason_of(struct arena *arena, const struct node *node)
{
    const NodeRecord *record = node->record;
    char *reason = "";

    if (*record->lost_by)
        add_clause(arena, &reason, arena_printf(arena, "declared lost by %s", record->lost_by));
    if (*record->drained_by)
        add_clause(arena, &reason,
                   arena_printf(arena, "drained by %s%s%s", record->drained_by,
                                *record->drain_reason ? ": " : "", record->drain_reason));
    if (node->in_doubt)
        add_clause(arena, &reason, "the restored jobs wait for it, or for 'gpool admin lost'");
    if (node->reachable && *node->condition->fault)
        add_clause(arena, &reason, arena_printf(arena, "set aside: %s", node->condition->fault));
    if (node->reachable && node->strays.len)
        add_clause(arena, &reason, "stopping jobs that the broker has given up");
    return reason;
}

void handle_list_nodes(struct broker *broker, struct session *session, const Message *message)
{
    const struct tree *nodes = &broker->core.cluster.nodes;
    NodeList list = NODE_LIST__INIT;

    (void)message;
    list.nodes = ARENA_ARRAY(&broker->arena, NodeInfo *, tree_size(nodes));
    TREE_EACH (node, nodes, struct node, in_cluster) {
        if (node->record->revoked)
            continue;

        ARENA_NEW(&broker->arena, NodeInfo, info, NODE_INFO__INIT);
        const struct run *run;

        info->name = (char *)node->name;
        info->site = node->site->name;
        info->reachable = node->reachable;
        info->closed = node->reachable && !node->open;
        info->is_sending = node->condition->is_sending;
        info->reason = reason_of(&broker->arena, node);
        session_charge_rows(session, 1 + node->inventory->n_gpus);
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
    size_t visited;
    const Principal *user; /* of the last allocated GPU, and so likely of the next */
};

static void list_gpu(void *context, uint32_t node_id, Gpu *gpu)
{
    struct gpu_listing *listing = context;
    struct broker *broker = listing->broker;
    const struct node *node = cluster_node(&broker->core.cluster, node_id);
    const struct device *device = node_device(node, gpu->uuid);
    const struct run *run = device->run;

    listing->visited++;
    if ((*listing->query->site && strcmp(listing->query->site, node->site->name) != 0) ||
        (listing->query->only_free && (run || gpu->faulty || device->foreign || !node->open)))
        return;

    ARENA_NEW(&broker->arena, GpuInfo, info, GPU_INFO__INIT);

    info->gpu = gpu;
    info->condition = node->reachable || device->foreign ? (GpuCondition *)device->condition : NULL;
    info->node = (char *)node->name;
    info->site = node->site->name;
    info->reachable = node->reachable;
    if (run) {
        uint32_t user_id = run->job->submission->user->id;

        if (!listing->user || listing->user->id != user_id)
            listing->user = member_by_id(broker->store, &broker->arena, user_id);
        info->job_id = run->job->id;
        info->user = member_name(listing->user);
        info->user_site = listing->user->site;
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
    session_charge_rows(session, listing.visited);
    list.n_gpus = listing.found.len;
    list.gpus = listing.found.items;
    session_send(&broker->sessions, session, MESSAGE_OF(GPUS, gpus, &list));
    VEC_FREE(listing.found);
}

static UserInfo *describe_user(struct broker *broker, const Principal *user)
{
    const struct rules *rules = broker->core.rules;
    ARENA_NEW(&broker->arena, UserInfo, info, USER_INFO__INIT);

    info->name = member_name(user);
    info->is_operator = user->claim->role == ROLE__ROLE_OPERATOR;
    info->share = rules_share(rules, info->name);
    info->account = (char *)rules_account(rules, info->name, "");
    info->qos = ARENA_ARRAY(&broker->arena, char *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        if (!*qos->users || rules_list_admits(rules, qos->users, info->name))
            info->qos[info->n_qos++] = (char *)qos->name;
    info->accounts = ARENA_ARRAY(&broker->arena, char *, rules->groups.len + 1);
    VEC_EACH (group, rules->groups)
        if (rules_account(rules, info->name, group->name) == group->name)
            info->accounts[info->n_accounts++] = (char *)group->name;
    if (!rules_group(rules, info->name))
        info->accounts[info->n_accounts++] = info->name;
    return info;
}

void handle_list_users(struct broker *broker, struct session *session, const Message *message)
{
    const Principal *caller = session->principal;
    struct key prefix = key_of_text("user");
    VEC(UserInfo *) found = {0};
    UserList list = USER_LIST__INIT;

    (void)message;
    if (!member_is_of_first_site(caller))
        key_add_text(&prefix, caller->site);

    struct scan names = scan_prefix(broker->store, TABLE_NAMES, prefix);

    if (caller->claim->role != ROLE__ROLE_OPERATOR)
        VEC_PUSH(found, describe_user(broker, caller));
    while (caller->claim->role == ROLE__ROLE_OPERATOR && scan_next(&names)) {
        const Principal *user =
            member_by_transport_key(broker->store, &broker->arena, names.value.data);

        session_charge_rows(session, 1);
        if (!member_is_revoked(broker->store, &broker->arena, user))
            VEC_PUSH(found, describe_user(broker, user));
    }
    list.users = found.items;
    list.n_users = found.len;
    session_send(&broker->sessions, session, MESSAGE_OF(USERS, users, &list));
    VEC_FREE(found);
}

void handle_summarize(struct broker *broker, struct session *session, const Message *message)
{
    Summary summary = SUMMARY__INIT;

    (void)message;
    summary.pid = (uint32_t)getpid();
    summary.running = broker->core.queue.running;
    summary.waiting = broker->core.unfinished - summary.running;
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster) {
        summary.nodes += !node->record->revoked;
        summary.nodes_up += node->reachable;
        summary.gpus += (uint32_t)node->inventory->n_gpus;
        summary.free_gpus += node->open ? (uint32_t)node_free_gpus(node) : 0;
    }
    if (!disk_has_room(broker, 0, 0))
        add_clause(&broker->arena, &summary.warning,
                   "the broker's disk is full, so it takes no new job");
    if (broker->core.restored_waiting)
        add_clause(
            &broker->arena, &summary.warning,
            arena_printf(&broker->arena,
                         "%" PRIu64
                         " job%s from a backup cannot start before 'gpool release --restored'",
                         broker->core.restored_waiting, plural(broker->core.restored_waiting)));
    if (broker->core.nodes_in_doubt)
        add_clause(&broker->arena, &summary.warning,
                   arena_printf(&broker->arena,
                                "the restored jobs wait for %u node%s; see 'gpool nodes'",
                                broker->core.nodes_in_doubt, plural(broker->core.nodes_in_doubt)));
    session_charge_rows(session, summary.nodes / REQUEST_ROWS);
    session_send(&broker->sessions, session, MESSAGE_OF(SUMMARY, summary, &summary));
}
