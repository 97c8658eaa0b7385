#include "worker/shutdown.h"

#include "base/clock.h"
#include "worker/attempt/health.h"
#include "worker/attempt/table.h"

struct departure departure_plan(uint32_t within_s, uint32_t drain_s)
{
    int64_t end_us = clock_steady_us() + within_s * SECOND_US;

    if (!within_s)
        return (struct departure){.is_planned = true, .drain_us = NEVER_US, .stop_us = NEVER_US};
    return (struct departure){.is_planned = true,
                              .drain_us = end_us - MAX(drain_s, DEPARTURE_LEAD_S) * SECOND_US,
                              .stop_us = end_us - DEPARTURE_LEAD_S * SECOND_US};
}

/* A job may be on its way here. The heartbeat's echo comes after the last of those. */
static void close_node(struct worker *worker)
{
    Heartbeat heartbeat = HEARTBEAT__INIT;

    worker->departure.closed_us = heartbeat.sent_us = clock_steady_us();
    if (worker->link.state != LINK_UP)
        return;
    health_report(worker);
    link_send(&worker->link, MESSAGE_OF(HEARTBEAT, heartbeat, &heartbeat));
}

int64_t departure_step(struct worker *worker, bool signalled)
{
    struct departure *departure = &worker->departure;
    int64_t now_us = clock_steady_us();
    struct error reason;

    if (!departure->is_planned)
        return NEVER_US;
    if (!departure->closed_us && (signalled || now_us >= departure->drain_us))
        close_node(worker);
    if (!departure->exit_us && (signalled || now_us >= departure->stop_us)) {
        departure->exit_us = now_us + DEPARTURE_PATIENCE_S * SECOND_US;
        error_set(&reason, "stopped because node %s was lent for a time that is over",
                  worker->member.identity.holder->name);
        attempts_give_up(worker, reason.text);
    }
    if (departure->exit_us)
        return departure->exit_us;
    return departure->closed_us ? departure->stop_us : departure->drain_us;
}

bool departure_is_over(const struct worker *worker)
{
    const struct departure *departure = &worker->departure;

    if (departure->exit_us && clock_steady_us() >= departure->exit_us)
        return true;
    return departure->closed_us && worker->contact_us >= departure->closed_us &&
           !worker->attempts && stages_are_cleared(&worker->stages);
}
