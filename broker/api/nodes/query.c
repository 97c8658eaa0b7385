/* Questions about what the grid has: nodes, GPUs, users, and their totals. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "base/parse/units.h"
#include "broker/api/availability.h"
#include "broker/api/handlers.h"
#include "broker/core/explain/availability.h"
#include "broker/db/members.h"
#include "broker/service/disk_space.h"
#include "store/discovery.h"

#define DISK_IS_FULL "the broker's disk is full, so it takes no new job"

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
    if (node->unreconciled)
        add_clause(arena, &reason, "the restored jobs wait for it, or for 'gpool admin lost'");
    if (node->reachable && *node->condition->fault)
        add_clause(arena, &reason, arena_printf(arena, "set aside: %s", node->condition->fault));
    if (node->reachable && node->unexpected_attempts.len)
        add_clause(arena, &reason, "stopping jobs that the broker has given up");
    return reason;
}

/* One request about what is free to its sender. */
struct inquiry {
    struct broker *broker;
    const struct request *request;
    void (*send)(const struct inquiry *inquiry);
    struct survey *survey;
    bool takes_jobs; /* the broker's disk has room for one */
};

static void reply_in_survey(void *context, struct survey *survey)
{
    struct inquiry *inquiry = context;

    inquiry->survey = survey;
    inquiry->send(inquiry);
}

static void inquire(struct inquiry inquiry)
{
    struct broker *broker = inquiry.broker;
    const Principal *viewer = inquiry.request->session->principal;

    if (!availability_prepare(inquiry.request))
        return;
    inquiry.takes_jobs = disk_has_room(broker, 0, 0);
    availability_survey(&broker->core, viewer->id, viewer->site, broker->now_us, &broker->arena,
                        reply_in_survey, &inquiry);
}

static struct vacancy vacancy_in(const struct inquiry *inquiry, const struct gpu_group *group)
{
    struct vacancy vacancy = availability_in(inquiry->survey, group);

    if (!group->node->open) {
        char *reason = group->node->reachable ? "" : "the node is unreachable";
        const char *more = reason_of(&inquiry->broker->arena, group->node);

        if (*more)
            add_clause(&inquiry->broker->arena, &reason, more);
        vacancy.access.reason = reason;
    } else if (!inquiry->takes_jobs) {
        vacancy = (struct vacancy){0, ACCESS__INIT};
        vacancy.access.availability = AVAILABILITY__AVAILABILITY_DENIED;
        vacancy.access.reason = DISK_IS_FULL;
    }
    return vacancy;
}

/* A node with GPUs goes by its unused ones, and counts as free if any of them is. */
static struct vacancy vacancy_on(const struct inquiry *inquiry, const struct node *node)
{
    struct vacancy all = {0, ACCESS__INIT};

    if (!node->inventory->n_gpus)
        return vacancy_in(inquiry, node->groups);
    for (const struct gpu_group *group = node->groups + 1;
         group < node->groups + node->gpu_group_count; group++) {
        if (!group->free_milligpus)
            continue;

        struct vacancy each = vacancy_in(inquiry, group);

        all.free_gpus += each.free_gpus;
        all.access.needs = each.free_gpus ? each.access.needs : all.access.needs;
        if (!all.access.availability) {
            all.access.availability = each.access.availability;
            all.access.reason = each.access.reason;
        }
    }
    if (all.free_gpus)
        all.access.availability = AVAILABILITY__AVAILABILITY_FREE;
    return all;
}

static void send_nodes(const struct inquiry *inquiry)
{
    struct broker *broker = inquiry->broker;
    const struct tree *nodes = &broker->core.cluster.nodes;
    NodeList list = NODE_LIST__INIT;

    list.nodes = ARENA_ARRAY(&broker->arena, NodeInfo *, tree_size(nodes));
    TREE_EACH (node, nodes, struct node, in_cluster) {
        if (node->record->revoked)
            continue;

        ARENA_NEW(&broker->arena, NodeInfo, info, NODE_INFO__INIT);
        struct vacancy vacancy = vacancy_on(inquiry, node);
        const struct run *run;

        info->name = (char *)node->name;
        info->site = node->site->name;
        info->reachable = node->reachable;
        info->closed = node->reachable && !node->open;
        info->is_sending = node->condition->is_sending;
        info->reason = reason_of(&broker->arena, node);
        session_charge_rows(inquiry->request->session, 1 + node->inventory->n_gpus);
        info->inventory = node->inventory;
        info->free_gpus = (uint32_t)vacancy.free_gpus;
        info->unused_gpus = (uint32_t)node_free_gpus(node);
        /* For a closed node, `reason` has said it. */
        if (node->open)
            info->access = arena_copy(&broker->arena, &vacancy.access, sizeof(Access));
        info->free_cpus = (uint32_t)MAX(node->free_cpus, 0);
        info->free_mem_mib = (uint64_t)MAX(node->free_mem_mib, 0);
        DL_COUNT(node->runs, run, info->jobs);
        list.nodes[list.n_nodes++] = info;
    }
    reply(inquiry->request, MESSAGE_OF(NODES, nodes, &list));
}

void handle_list_nodes(const struct request *request)
{
    inquire((struct inquiry){request->broker, request, send_nodes});
}

struct gpu_listing {
    const struct inquiry *inquiry;
    VEC(GpuInfo *) found;
    size_t visited;
    const Principal *user;         /* of the last allocated GPU, and so likely of the next */
    const struct gpu_group *group; /* likewise, of the last unused GPU */
    struct vacancy vacancy;        /* in that bank */
};

static bool is_unused(const struct device *device)
{
    return device->group && !device->runs.len && !device->foreign;
}

/* NULL for a GPU that is faulty or in use. */
static Access *access_to(struct gpu_listing *listing, const struct device *device)
{
    if (!is_unused(device))
        return NULL;
    if (listing->group != device->group)
        listing->vacancy = vacancy_in(listing->inquiry, listing->group = device->group);

    ARENA_NEW(&listing->inquiry->broker->arena, Access, access, ACCESS__INIT);
    int64_t unused_before = 0;

    for (const struct device *other = device->group->node->devices; other < device; other++)
        unused_before += other->group == device->group && is_unused(other);
    if (unused_before < listing->vacancy.free_gpus) {
        access->needs = listing->vacancy.access.needs;
    } else {
        access->availability = listing->vacancy.access.availability;
        access->reason = listing->vacancy.access.reason;
    }
    return access;
}

static void list_gpu(void *context, uint32_t node_id, Gpu *gpu)
{
    struct gpu_listing *listing = context;
    struct broker *broker = listing->inquiry->broker;
    const GpuQuery *query = listing->inquiry->request->message->list_gpus;
    const struct node *node = cluster_node(&broker->core.cluster, node_id);
    const struct device *device = node_device(node, gpu->uuid);
    const struct run *run = device->runs.len ? device->runs.items[0] : NULL;

    listing->visited++;
    if (*query->site && strcmp(query->site, node->site->name) != 0)
        return;

    Access *access = access_to(listing, device);

    if (query->only_free && (!access || access->availability))
        return;

    ARENA_NEW(&broker->arena, GpuInfo, info, GPU_INFO__INIT);

    info->gpu = gpu;
    info->access = access;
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

static void send_gpus(const struct inquiry *inquiry)
{
    struct broker *broker = inquiry->broker;
    const GpuQuery *query = inquiry->request->message->list_gpus;
    struct gpu_listing listing = {inquiry};
    GpuList list = GPU_LIST__INIT;

    discovery_find_gpus(broker->store, &broker->arena, query->model, query->min_mem_mib, list_gpu,
                        &listing);
    session_charge_rows(inquiry->request->session, listing.visited);
    list.n_gpus = listing.found.len;
    list.gpus = listing.found.items;
    reply(inquiry->request, MESSAGE_OF(GPUS, gpus, &list));
    VEC_FREE(listing.found);
}

void handle_list_gpus(const struct request *request)
{
    if (strlen(request->message->list_gpus->model) > GPU_MODEL_MAX_BYTES)
        refuse(request, "a GPU model can have at most %d bytes", GPU_MODEL_MAX_BYTES);
    else
        inquire((struct inquiry){request->broker, request, send_gpus});
}

static void send_summary(const struct inquiry *inquiry)
{
    struct broker *broker = inquiry->broker;
    struct session *session = inquiry->request->session;
    Summary summary = SUMMARY__INIT;

    summary.pid = (uint32_t)getpid();
    summary.running = broker->core.queue.running;
    summary.waiting = broker->core.unfinished - summary.running;
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster) {
        uint32_t free_gpus = (uint32_t)vacancy_on(inquiry, node).free_gpus;

        summary.nodes += !node->record->revoked;
        summary.nodes_up += node->reachable;
        summary.gpus += (uint32_t)node->inventory->n_gpus;
        summary.unused_gpus += (uint32_t)node_free_gpus(node);
        summary.free_gpus += free_gpus;
        if (strcmp(node->site->name, session->principal->site) != 0)
            summary.free_gpus_elsewhere += free_gpus;
    }
    if (!inquiry->takes_jobs)
        add_clause(&broker->arena, &summary.warning, DISK_IS_FULL);
    if (broker->core.restored_waiting)
        add_clause(
            &broker->arena, &summary.warning,
            arena_printf(&broker->arena,
                         "%" PRIu64
                         " job%s from a backup cannot start before 'gpool release --restored'",
                         broker->core.restored_waiting, plural(broker->core.restored_waiting)));
    if (broker->core.unreconciled_nodes)
        add_clause(
            &broker->arena, &summary.warning,
            arena_printf(&broker->arena, "the restored jobs wait for %u node%s; see 'gpool nodes'",
                         broker->core.unreconciled_nodes, plural(broker->core.unreconciled_nodes)));
    session_charge_rows(session, summary.nodes / REQUEST_ROWS);
    reply(inquiry->request, MESSAGE_OF(SUMMARY, summary, &summary));
}

void handle_summarize(const struct request *request)
{
    inquire((struct inquiry){request->broker, request, send_summary});
}
