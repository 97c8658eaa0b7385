#include "broker/core/explain/reasons.h"

#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/queue/queue.h"

/*
 * A listing asks this for every waiting job, so it must stop at the first usable node. The job's
 * --nodelist is therefore ignored, since it could make that the last of thousands.
 */
static const char *reason_of_reach(const struct fit_query *query)
{
    const char *reason = NULL;

    VEC_EACH (candidate, query->request->candidates) {
        TREE_EACH (group, &candidate->gpu_type->open, struct gpu_group, in_open) {
            enum obstacle obstacle = node_filter_without_options(query, group);

            if (obstacle == OBSTACLE_SIZE)
                continue;
            if (obstacle == OBSTACLE_NOT_LENT)
                reason = reason ? reason : "NotLent";
            else if (obstacle == OBSTACLE_NO_DIRECTORY)
                reason = "NoDirectory";
            else if (obstacle == OBSTACLE_NO_DISK_SPACE)
                reason = "NoDiskSpace";
            else
                return NULL;
            if (lending_denies_candidate(query, candidate))
                break;
        }
    }
    return reason;
}

const char *reasons_out_of_reach(struct core *core, struct job *job, int64_t now_us)
{
    struct fit_query query = fit_query_for_job(core, job, now_us);

    return reason_of_reach(&query);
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
    if (request->nodes_version != core->cluster.nodes_version) {
        request->servable = fit_ever(&(struct fit_query){.request = request}, true);
        request->nodes_version = core->cluster.nodes_version;
    }
    if (!request->servable ||
        (query.excluded_for &&
         !fit_ever(&(struct fit_query){request, query.excluded_for,
                                       .only_firm_exclusions = query.only_firm_exclusions},
                   true)))
        return "ReqNodeNotAvail";
    if (reason_of_reach(&query))
        return reason_of_reach(&query);
    if (core->reservations.len && !fit_ever(&query, true))
        return "Reservation";
    return queue_leads_its_class(job) ? "Resources" : "Priority";
}
