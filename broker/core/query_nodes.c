/* Lists nodes and GPUs, with what is free on them to the user who asks. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/parse/units.h"
#include "broker/core/explain/availability.h"
#include "broker/core/query.h"

/* One listing. Its `fill` function runs inside availability_inspect, which provides `check`. */
struct listing {
    struct core *core;
    struct viewer viewer;
    struct arena *arena;
    void (*fill)(const struct listing *listing, void *out);
    void *out;
    struct availability_check *check;
};

static void fill_with_check(void *context, struct availability_check *check)
{
    struct listing *listing = context;

    listing->check = check;
    listing->fill(listing, listing->out);
}

static void make_listing(struct listing listing, int64_t now_us)
{
    availability_inspect(listing.core, listing.viewer.user_id, listing.viewer.site, now_us,
                         listing.arena, fill_with_check, &listing);
}

static void add_clause(struct arena *arena, char **text, const char *clause)
{
    *text = arena_printf(arena, "%s%s%s", *text, **text ? "; " : "", clause);
}

/* Returns why the node takes no jobs, apart from being unreachable; or "". */
static char *why_closed(const struct listing *listing, const struct node *node)
{
    struct arena *arena = listing->arena;
    struct naming naming = {listing->viewer.site, node->site->first_site};
    const NodeRecord *record = node->record;
    char *reason = "";

    if (*record->lost_by)
        add_clause(arena, &reason,
                   arena_printf(arena, "declared lost by %s",
                                names_to_local(arena, naming, record->lost_by)));
    if (*record->drained_by)
        add_clause(arena, &reason,
                   arena_printf(arena, "drained by %s%s%s",
                                names_to_local(arena, naming, record->drained_by),
                                *record->drain_reason ? ": " : "", record->drain_reason));
    if (node->unreconciled)
        add_clause(arena, &reason, "the restored jobs wait for it, or for 'gpool admin lost'");
    if (node->reachable && *node->condition->fault)
        add_clause(arena, &reason, arena_printf(arena, "set aside: %s", node->condition->fault));
    if (node->reachable && node->unexpected_attempts.len)
        add_clause(arena, &reason, "stopping jobs that the broker has given up");
    return reason;
}

static struct availability available_in(const struct listing *listing,
                                        const struct gpu_group *group)
{
    struct availability available = availability_in(listing->check, group);

    if (!group->node->open) {
        char *reason = group->node->reachable ? "" : "the node is unreachable";
        const char *more = why_closed(listing, group->node);

        if (*more)
            add_clause(listing->arena, &reason, more);
        available.access.reason = reason;
    } else if (listing->viewer.refusal) {
        available = (struct availability){0, ACCESS__INIT};
        available.access.availability = AVAILABILITY__AVAILABILITY_DENIED;
        available.access.reason = (char *)listing->viewer.refusal;
    }
    return available;
}

/* Adds up the groups that have unused GPUs. The node counts as free if any of its GPUs is. */
static struct availability available_on(const struct listing *listing, const struct node *node)
{
    struct availability all = {0, ACCESS__INIT};

    if (!node->inventory->n_gpus)
        return available_in(listing, node->groups);
    for (const struct gpu_group *group = node->groups + 1;
         group < node->groups + node->gpu_group_count; group++) {
        if (!group->free_milligpus)
            continue;

        struct availability each = available_in(listing, group);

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

static void fill_nodes(const struct listing *listing, void *out)
{
    const struct tree *nodes = &listing->core->cluster.nodes;
    NodeList *list = out;

    list->nodes = ARENA_ARRAY(listing->arena, NodeInfo *, tree_size(nodes));
    TREE_EACH (node, nodes, struct node, in_cluster) {
        if (node->record->revoked)
            continue;

        ARENA_NEW(listing->arena, NodeInfo, info, NODE_INFO__INIT);
        struct availability available = available_on(listing, node);
        const struct allocation *allocation;

        info->name = (char *)node->name;
        info->site = node->site->name;
        info->reachable = node->reachable;
        info->closed = node->reachable && !node->open;
        info->is_sending = node->condition->is_sending;
        info->reason = why_closed(listing, node);
        info->inventory = node->inventory;
        info->free_gpus = (uint32_t)available.free_gpus;
        info->unused_gpus = (uint32_t)node_free_gpus(node);
        /* For a closed node, the access would only repeat `reason`. */
        if (node->open)
            info->access = arena_copy(listing->arena, &available.access, sizeof(Access));
        info->free_cpus = (uint32_t)MAX(node->free_cpus, 0);
        info->free_mem_mib = (uint64_t)MAX(node->free_mem_mib, 0);
        DL_COUNT(node->allocations, allocation, info->jobs);
        list->nodes[list->n_nodes++] = info;
    }
}

void core_list_nodes(struct core *core, struct viewer viewer, int64_t now_us, struct arena *arena,
                     NodeList *out)
{
    *out = (NodeList)NODE_LIST__INIT;
    make_listing((struct listing){core, viewer, arena, fill_nodes, out}, now_us);
}

struct gpu_listing {
    const GpuQuery *query;
    const struct node_gpu *gpus;
    size_t count;
    GpuList *list;
    /*
     * The group of the last unused GPU and what is free there, since the next GPU is likely in it
     * too.
     */
    const struct gpu_group *group;
    struct availability available;
};

/* Returns NULL for a GPU that is faulty or in use. */
static Access *access_to(const struct listing *listing, struct gpu_listing *gpus,
                         const struct device *device)
{
    if (!device_is_unused(device))
        return NULL;
    if (gpus->group != device->group) {
        gpus->group = device->group;
        gpus->available = available_in(listing, device->group);
    }

    ARENA_NEW(listing->arena, Access, access, ACCESS__INIT);
    int64_t unused_before = 0;

    for (const struct device *other = device->group->node->devices; other < device; other++)
        unused_before += other->group == device->group && device_is_unused(other);
    if (unused_before < gpus->available.free_gpus) {
        access->needs = gpus->available.access.needs;
    } else {
        access->availability = gpus->available.access.availability;
        access->reason = gpus->available.access.reason;
    }
    return access;
}

static void fill_gpus(const struct listing *listing, void *out)
{
    struct gpu_listing *gpus = out;

    gpus->list->gpus = ARENA_ARRAY(listing->arena, GpuInfo *, gpus->count);
    for (size_t i = 0; i < gpus->count; i++) {
        const struct node *node = core_node(listing->core, gpus->gpus[i].node_id);
        const struct device *device = node_device(node, gpus->gpus[i].gpu->uuid);

        if (*gpus->query->site && strcmp(gpus->query->site, node->site->name) != 0)
            continue;

        Access *access = access_to(listing, gpus, device);

        if (gpus->query->only_free && (!access || access->availability))
            continue;

        ARENA_NEW(listing->arena, GpuInfo, info, GPU_INFO__INIT);

        info->gpu = gpus->gpus[i].gpu;
        info->access = access;
        info->condition =
            node->reachable || device->foreign ? (GpuCondition *)device->condition : NULL;
        info->node = (char *)node->name;
        info->site = node->site->name;
        info->reachable = node->reachable;
        info->job_id = device->runs.len ? device->runs.items[0]->job->id : 0;
        gpus->list->gpus[gpus->list->n_gpus++] = info;
    }
}

void core_list_gpus(struct core *core, struct viewer viewer, const GpuQuery *query,
                    const struct node_gpu *gpus, size_t count, int64_t now_us, struct arena *arena,
                    GpuList *out)
{
    struct gpu_listing wanted = {query, gpus, count, out};

    *out = (GpuList)GPU_LIST__INIT;
    make_listing((struct listing){core, viewer, arena, fill_gpus, &wanted}, now_us);
}

static void fill_summary(const struct listing *listing, void *out)
{
    const struct core *core = listing->core;
    struct arena *arena = listing->arena;
    Summary *summary = out;

    summary->running = core->queue.running;
    summary->waiting = core->unfinished - summary->running;
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster) {
        uint32_t free_gpus = (uint32_t)available_on(listing, node).free_gpus;

        summary->nodes += !node->record->revoked;
        summary->nodes_up += node->reachable;
        summary->gpus += (uint32_t)node->inventory->n_gpus;
        summary->unused_gpus += (uint32_t)node_free_gpus(node);
        summary->free_gpus += free_gpus;
        if (strcmp(node->site->name, listing->viewer.site) != 0)
            summary->free_gpus_elsewhere += free_gpus;
    }
    if (listing->viewer.refusal)
        add_clause(arena, &summary->warning, listing->viewer.refusal);
    if (core->restored_waiting)
        add_clause(
            arena, &summary->warning,
            arena_printf(arena,
                         "%" PRIu64
                         " job%s from a backup cannot start before 'gpool release --restored'",
                         core->restored_waiting, plural(core->restored_waiting)));
    if (core->unreconciled_nodes)
        add_clause(arena, &summary->warning,
                   arena_printf(arena, "the restored jobs wait for %u node%s; see 'gpool nodes'",
                                core->unreconciled_nodes, plural(core->unreconciled_nodes)));
}

void core_summarize(struct core *core, struct viewer viewer, int64_t now_us, struct arena *arena,
                    Summary *out)
{
    *out = (Summary)SUMMARY__INIT;
    make_listing((struct listing){core, viewer, arena, fill_summary, out}, now_us);
}
