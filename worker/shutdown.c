#include "worker/shutdown.h"

#include "base/clock.h"
#include "worker/attempt/lifecycle.h"
#include "worker/attempt/node_report.h"

struct shutdown_plan shutdown_schedule(uint32_t within_s, uint32_t drain_s)
{
    int64_t end_us = clock_steady_us() + within_s * SECOND_US;

    if (!within_s)
        return (struct shutdown_plan){
            .is_planned = true, .drain_us = NEVER_US, .stop_us = NEVER_US};
    return (struct shutdown_plan){.is_planned = true,
                                  .drain_us = end_us - MAX(drain_s, SHUTDOWN_LEAD_S) * SECOND_US,
                                  .stop_us = end_us - SHUTDOWN_LEAD_S * SECOND_US};
}

/*
 * Assignments may already be on their way here. A heartbeat follows the report, so once the
 * broker's echo of that heartbeat has arrived, no assignment is left to come.
 */
static void stop_taking_jobs(struct shutdown_plan *plan, struct worker *worker)
{
    Heartbeat heartbeat = HEARTBEAT__INIT;

    plan->drained_us = heartbeat.sent_us = clock_steady_us();
    worker->is_leaving = true;
    if (worker->connection.state != CONNECTION_UP)
        return;
    node_report_send(worker);
    connection_send(&worker->connection, MESSAGE_OF(HEARTBEAT, heartbeat, &heartbeat));
}

int64_t shutdown_step(struct shutdown_plan *plan, struct worker *worker, bool signalled)
{
    int64_t now_us = clock_steady_us();
    struct error reason;

    if (!plan->is_planned)
        return NEVER_US;
    if (!plan->drained_us && (signalled || now_us >= plan->drain_us))
        stop_taking_jobs(plan, worker);
    if (!plan->exit_us && (signalled || now_us >= plan->stop_us)) {
        plan->exit_us = now_us + SHUTDOWN_TIMEOUT_S * SECOND_US;
        error_set(&reason, "stopped because node %s was lent for a time that is over",
                  worker_node_name(worker));
        attempts_stop_all(worker, reason.text);
    }
    if (plan->exit_us)
        return plan->exit_us;
    return plan->drained_us ? plan->stop_us : plan->drain_us;
}

bool shutdown_is_over(const struct shutdown_plan *plan, const struct worker *worker)
{
    if (plan->exit_us && clock_steady_us() >= plan->exit_us)
        return true;
    return plan->drained_us && worker->contact_us >= plan->drained_us && !worker->attempts &&
           staging_is_empty(&worker->staging);
}
