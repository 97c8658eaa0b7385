#include "broker/core/explain/reasons.h"

#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/queue/queue.h"

static const char *const of_limit[] = {[LIMIT_RUNNING_JOBS] = "QOSMaxJobsPerUserLimit",
                                       [LIMIT_GPUS] = "QOSMaxGRESPerUser",
                                       [LIMIT_OVERTAKING] = "QOSMaxGRESPerUser",
                                       [LIMIT_FUNDS] = "InsufficientFunds",
                                       [LIMIT_REFUSED] = "PartitionConfig"};

/* What keeps a job off the nodes that have been tried so far. */
struct findings {
    const char *of_node; /* the word for an obstacle of a node or its loan, or NULL */
    enum limit limit;    /* the one that lifts soonest */
};

static uint32_t first_open_node(const struct resource_request *request,
                                const struct gpu_type *gpu_type)
{
    TREE_EACH (group, &gpu_type->groups, struct gpu_group, in_gpu_type)
        if (group->node->open &&
            node_filter(&(struct fit_query){.request = request}, group) == OBSTACLE_NONE)
            return group->node->id;
    return 0;
}

/* Works out again what the request caches about the nodes, if they have changed. */
static void review_nodes(const struct cluster *cluster, struct resource_request *request)
{
    if (request->nodes_version == cluster->nodes_version)
        return;
    request->nodes_version = cluster->nodes_version;
    request->fits_open_node = fit_ever(&(struct fit_query){.request = request}, true);
    VEC_EACH (candidate, request->candidates)
        candidate->first_open_node = first_open_node(request, candidate->gpu_type);
    request->listed_nodes.len = 0;
    if (*request->wanted->nodes)
        TREE_EACH (node, &cluster->nodes, struct node, in_cluster)
            if (request_lists_node(request, node))
                VEC_PUSH(request->listed_nodes, node->id);
}

/* Returns whether the job may use the group, and otherwise notes why not. */
static bool is_usable(const struct fit_query *query, const struct gpu_group *group,
                      struct findings *findings)
{
    enum obstacle obstacle = group->node->open ? node_filter(query, group) : OBSTACLE_CLOSED;

    if (obstacle == OBSTACLE_NOT_LENT && !findings->of_node) {
        findings->of_node = "NotLent";
    } else if (obstacle == OBSTACLE_NO_DIRECTORY) {
        findings->of_node = "NoDirectory";
    } else if (obstacle == OBSTACLE_NO_DISK_SPACE) {
        findings->of_node = "NoDiskSpace";
    } else if (obstacle == OBSTACLE_LIMIT) {
        enum limit limit =
            fit_query_limit_on(query, request_candidate(query->request, group->gpu_type));

        findings->limit = findings->limit ? MIN(findings->limit, limit) : limit;
    }
    return obstacle > OBSTACLE_LIMIT;
}

static bool has_usable_listed_node(const struct cluster *cluster, const struct fit_query *query,
                                   struct findings *findings)
{
    VEC_EACH (id, query->request->listed_nodes) {
        const struct node *node = cluster_node(cluster, *id);

        for (size_t i = 0; i < node->gpu_group_count; i++)
            if (request_candidate(query->request, node->groups[i].gpu_type) &&
                is_usable(query, &node->groups[i], findings))
                return true;
    }
    return false;
}

/*
 * A listing asks this for every waiting job, and --exclude or --constraint could rule out thousands
 * of nodes. The search therefore starts at the first node that they allow.
 */
static bool has_usable_node(const struct cluster *cluster, struct resource_request *request,
                            const struct fit_query *query, struct findings *findings)
{
    review_nodes(cluster, request);
    if (*request->wanted->nodes)
        return has_usable_listed_node(cluster, query, findings);
    VEC_EACH (candidate, request->candidates) {
        const struct node *first = cluster_node(cluster, candidate->first_open_node);

        for (const struct gpu_group *group = first ? node_group(first, candidate->gpu_type) : NULL;
             group;
             group = TREE_ITEM(tree_next(&group->in_gpu_type), struct gpu_group, in_gpu_type)) {
            if (is_usable(query, group, findings))
                return true;
            if (node_filter_denies_all(query, candidate))
                break;
        }
    }
    return false;
}

/* A limit that will lift matters more than a site that is closed to the job for good. */
static const char *reason_of(struct findings findings)
{
    return findings.limit && (findings.limit != LIMIT_REFUSED || !findings.of_node)
               ? of_limit[findings.limit]
               : findings.of_node;
}

const char *reasons_for_unusable_nodes(struct core *core, struct resource_request *request,
                                       const struct fit_query *query)
{
    struct findings findings = {0};

    return has_usable_node(&core->cluster, request, query, &findings) ||
                   reason_of(findings) != findings.of_node
               ? NULL
               : findings.of_node;
}

/* Neither money nor a higher limit would help such a job. */
static bool is_trusted_nowhere(const struct resource_request *request)
{
    VEC_EACH (candidate, request->candidates)
        if (!candidate->is_remote || candidate->loan)
            return false;
    return request->candidates.len > 0;
}

const char *reasons_for_waiting(struct core *core, struct job *job, int64_t now_us)
{
    static const char *const of_phase[] = {[PHASE_HELD] = "JobHeldUser",
                                           [PHASE_DEPENDENT] = "Dependency",
                                           [PHASE_THROTTLED] = "JobArrayTaskLimit",
                                           [PHASE_UNRECONCILED] = "Restored"};
    struct resource_request *request = job->request;

    if (job->phase == PHASE_DEPENDENT && job->dependency_set->state == DEPENDENCY_STATE_NEVER)
        return "DependencyNeverSatisfied";
    if (job->is_restored && job->phase != PHASE_HELD)
        return of_phase[PHASE_UNRECONCILED];
    if (job->phase != PHASE_WAITING)
        return of_phase[job->phase];

    struct fit_query query = fit_query_for_job(core, job, now_us);

    if (query.limit)
        return is_trusted_nowhere(request) ? "NotLent" : of_limit[query.limit];
    review_nodes(&core->cluster, request);
    if (!request->fits_open_node ||
        (query.excluded_for &&
         !fit_ever(&(struct fit_query){request, query.excluded_for,
                                       .only_firm_exclusions = query.only_firm_exclusions},
                   true)))
        return "ReqNodeNotAvail";

    struct findings findings = {0};

    if (!has_usable_node(&core->cluster, request, &query, &findings) && reason_of(findings))
        return reason_of(findings);
    if (core->reservations.len && !fit_ever(&query, true))
        return "Reservation";
    return queue_leads_its_class(job) ? "Resources" : "Priority";
}
