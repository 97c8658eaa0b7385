#include "broker/core/explain/reasons.h"

#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/queue/queue.h"

/* Works out again what the request caches about the nodes, if they have changed. */
static void review_nodes(const struct cluster *cluster, struct resource_request *request)
{
    if (request->nodes_version == cluster->nodes_version)
        return;
    request->nodes_version = cluster->nodes_version;
    request->fits_open_node = fit_ever(&(struct fit_query){.request = request}, true);
    request->listed_nodes.len = 0;
    if (*request->wanted->nodes)
        TREE_EACH (node, &cluster->nodes, struct node, in_cluster)
            if (request_lists_node(request, node))
                VEC_PUSH(request->listed_nodes, node->id);
}

/* Returns whether the obstacle keeps the job off a node, and notes its word if it has one. */
static bool note_obstacle(enum obstacle obstacle, const char **reason)
{
    if (obstacle == OBSTACLE_NOT_LENT && !*reason)
        *reason = "NotLent";
    else if (obstacle == OBSTACLE_NO_DIRECTORY)
        *reason = "NoDirectory";
    else if (obstacle == OBSTACLE_NO_DISK_SPACE)
        *reason = "NoDiskSpace";
    return obstacle <= OBSTACLE_NO_DISK_SPACE;
}

static const char *reason_on_listed_nodes(const struct cluster *cluster,
                                          const struct fit_query *query)
{
    const char *reason = NULL;

    VEC_EACH (id, query->request->listed_nodes) {
        const struct node *node = cluster_node(cluster, *id);

        for (size_t i = 0; node->open && i < node->gpu_group_count; i++)
            if (request_candidate(query->request, node->groups[i].gpu_type) &&
                !note_obstacle(node_filter(query, &node->groups[i]), &reason))
                return NULL;
    }
    return reason;
}

/*
 * A listing asks this for every waiting job, so it must stop at the first usable node. The job's
 * --exclude and --constraint are therefore ignored, since they could make that the last of
 * thousands.
 */
static const char *reason_on_all_nodes(const struct fit_query *query)
{
    const char *reason = NULL;

    VEC_EACH (candidate, query->request->candidates) {
        TREE_EACH (group, &candidate->gpu_type->open, struct gpu_group, in_open) {
            enum obstacle obstacle = node_filter_without_options(query, group);

            if (!note_obstacle(obstacle, &reason))
                return NULL;
            if (obstacle != OBSTACLE_SIZE && lending_denies_candidate(query, candidate))
                break;
        }
    }
    return reason;
}

static const char *reason_on_nodes(const struct cluster *cluster, struct resource_request *request,
                                   const struct fit_query *query)
{
    if (!*request->wanted->nodes)
        return reason_on_all_nodes(query);
    review_nodes(cluster, request);
    return reason_on_listed_nodes(cluster, query);
}

const char *reasons_for_unusable_nodes(struct core *core, struct job *job, int64_t now_us)
{
    struct fit_query query = fit_query_for_job(core, job, now_us);

    return reason_on_nodes(&core->cluster, job->request, &query);
}

const char *reasons_for_waiting(struct core *core, struct job *job, int64_t now_us)
{
    static const char *const of_phase[] = {[PHASE_HELD] = "JobHeldUser",
                                           [PHASE_DEPENDENT] = "Dependency",
                                           [PHASE_THROTTLED] = "JobArrayTaskLimit",
                                           [PHASE_UNRECONCILED] = "Restored"};
    static const char *const of_limit[] = {[LIMIT_RUNNING_JOBS] = "QOSMaxJobsPerUserLimit",
                                           [LIMIT_GPUS] = "QOSMaxGRESPerUser",
                                           [LIMIT_RULES_CHANGED] = "PartitionConfig",
                                           [LIMIT_FUNDS] = "InsufficientFunds"};
    struct resource_request *request = job->request;

    if (job->phase == PHASE_DEPENDENT && job->dependency_set->state == DEPENDENCY_STATE_NEVER)
        return "DependencyNeverSatisfied";
    if (job->is_restored && job->phase != PHASE_HELD)
        return of_phase[PHASE_UNRECONCILED];
    if (job->phase != PHASE_WAITING)
        return of_phase[job->phase];

    struct fit_query query = fit_query_for_job(core, job, now_us);

    if (limits_binding(&query))
        return of_limit[limits_binding(&query)];
    review_nodes(&core->cluster, request);
    if (!request->fits_open_node ||
        (query.excluded_for &&
         !fit_ever(&(struct fit_query){request, query.excluded_for,
                                       .only_firm_exclusions = query.only_firm_exclusions},
                   true)))
        return "ReqNodeNotAvail";

    const char *reason = reason_on_nodes(&core->cluster, request, &query);

    if (reason)
        return reason;
    if (core->reservations.len && !fit_ever(&query, true))
        return "Reservation";
    return queue_leads_its_class(job) ? "Resources" : "Priority";
}
