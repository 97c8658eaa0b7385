#include "worker/shutdown.h"

#include "base/clock.h"
#include "worker/attempt/health.h"
#include "worker/attempt/table.h"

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

/* A job may be on its way here. The heartbeat's echo comes after the last of those. */
static void close_node(struct worker *worker)
{
    Heartbeat heartbeat = HEARTBEAT__INIT;

    worker->shutdown_plan.closed_us = heartbeat.sent_us = clock_steady_us();
    if (worker->connection.state != CONNECTION_UP)
        return;
    health_report(worker);
    connection_send(&worker->connection, MESSAGE_OF(HEARTBEAT, heartbeat, &heartbeat));
}

int64_t shutdown_step(struct worker *worker, bool signalled)
{
    struct shutdown_plan *shutdown_plan = &worker->shutdown_plan;
    int64_t now_us = clock_steady_us();
    struct error reason;

    if (!shutdown_plan->is_planned)
        return NEVER_US;
    if (!shutdown_plan->closed_us && (signalled || now_us >= shutdown_plan->drain_us))
        close_node(worker);
    if (!shutdown_plan->exit_us && (signalled || now_us >= shutdown_plan->stop_us)) {
        shutdown_plan->exit_us = now_us + SHUTDOWN_PATIENCE_S * SECOND_US;
        error_set(&reason, "stopped because node %s was lent for a time that is over",
                  worker->member.identity.holder->name);
        attempts_give_up(worker, reason.text);
    }
    if (shutdown_plan->exit_us)
        return shutdown_plan->exit_us;
    return shutdown_plan->closed_us ? shutdown_plan->stop_us : shutdown_plan->drain_us;
}

bool shutdown_is_over(const struct worker *worker)
{
    const struct shutdown_plan *shutdown_plan = &worker->shutdown_plan;

    if (shutdown_plan->exit_us && clock_steady_us() >= shutdown_plan->exit_us)
        return true;
    return shutdown_plan->closed_us && worker->contact_us >= shutdown_plan->closed_us &&
           !worker->attempts && stages_are_cleared(&worker->stages);
}
