/* Why a job waits, in one of Slurm's words. */
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/locality.h"
#include "broker/core/jobs/dependencies.h"

static const char *reason_of_reach(const struct ask *ask)
{
    const struct demand *demand = ask->demand;
    const char *reason = NULL;

    VEC_EACH (offer, demand->offers) {
        TREE_EACH (bank, &offer->pool->open, struct bank, in_open) {
            if (!amount_covers(bank_total(bank), demand_least(demand, bank)))
                continue;
            if (lending_denies_bank(ask, bank))
                reason = reason ? reason : "NotLent";
            else if (travel_lacks_directory(ask, bank->node))
                reason = "NoDirectory";
            else if (travel_lacks_room(ask, bank->node))
                reason = "NoDiskSpace";
            else
                return NULL;
            if (lending_denies_offer(ask, offer))
                break;
        }
    }
    return reason;
}

const char *core_reach_reason(struct core *core, struct job *job, int64_t now_us)
{
    struct ask ask = quotas_ask(core, job, now_us);

    return reason_of_reach(&ask);
}

const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us)
{
    static const char *const of_phase[] = {[PHASE_HELD] = "JobHeldUser",
                                           [PHASE_GATED] = "Dependency",
                                           [PHASE_THROTTLED] = "JobArrayTaskLimit",
                                           [PHASE_IN_DOUBT] = "Restored"};
    static const char *const of_limit[] = {[LIMIT_RUNNING_JOBS] = "QOSMaxJobsPerUserLimit",
                                           [LIMIT_GPUS] = "QOSMaxGRESPerUser",
                                           [LIMIT_RULES_CHANGED] = "PartitionConfig",
                                           [LIMIT_FUNDS] = "InsufficientFunds"};
    struct demand *demand = job->demand;

    if (job->phase == PHASE_GATED && job->gate->verdict == VERDICT_NEVER)
        return "DependencyNeverSatisfied";
    if (job->is_restored && job->phase != PHASE_HELD)
        return of_phase[PHASE_IN_DOUBT];
    if (job->phase != PHASE_WAITING)
        return of_phase[job->phase];

    struct ask ask = quotas_ask(core, job, now_us);

    if (quotas_binding(&ask))
        return of_limit[quotas_binding(&ask)];
    if (demand->nodes_version != core->cluster.nodes_version) {
        demand->servable = fit_ever(&(struct ask){.demand = demand}, true);
        demand->nodes_version = core->cluster.nodes_version;
    }
    if (!demand->servable ||
        (ask.barred &&
         !fit_ever(&(struct ask){demand, ask.barred, .only_firm_bars = ask.only_firm_bars}, true)))
        return "ReqNodeNotAvail";
    if (reason_of_reach(&ask))
        return reason_of_reach(&ask);
    if (core->bookings.len && !fit_ever(&ask, true))
        return "Reservation";
    return queue_leads_its_kind(job) ? "Resources" : "Priority";
}
