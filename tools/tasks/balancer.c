#include "tools/tasks/balancer.h"

#include <math.h>

/* A replica is sent about this much work ahead, on top of its round trips. */
#define AHEAD_NS 250e6
#define HISTORY_NS 100e6
#define STALE_NS 1e9
enum {
    LEAST_BACKLOG = 2,
    /*
     * Limits a new replica's backlog. Otherwise the first replica to be measured would get all
     * tasks before the others had answered.
     */
    BACKLOG_PER_ANSWER = 4,
    HISTORY_TASKS = 32,
    STALE_SERVICE_TIMES = 20
};

static double service_ns(const struct replica_load *load)
{
    return MAX(load->busy_ns, 1) / load->served;
}

/*
 * A replica that seemed slow gets no more tasks, so its speed would never be measured again. Its
 * measurement therefore expires once it has been idle for a while.
 */
static bool is_stale(const struct replica_load *load, int64_t now_ns)
{
    return !load->backlog && load->served > 0 &&
           (double)(now_ns - load->since_ns) >
               MAX(STALE_NS, STALE_SERVICE_TIMES * service_ns(load));
}

void balancer_note_task(struct replica_load *load, int64_t now_ns)
{
    if (is_stale(load, now_ns))
        load->busy_ns = load->served = 0;
    if (!load->backlog++)
        load->since_ns = now_ns;
}

void balancer_note_results(struct replica_load *load, uint32_t count, int64_t latency_ns,
                           int64_t now_ns)
{
    if (load->is_warm) {
        load->busy_ns += (double)(now_ns - load->since_ns);
        load->served += count;
    }
    if (load->served > HISTORY_TASKS && load->busy_ns > HISTORY_NS) {
        load->served /= 2;
        load->busy_ns /= 2;
    }
    load->least_latency_ns = load->is_warm ? MIN(load->least_latency_ns, latency_ns) : latency_ns;
    load->is_warm = true;
    load->backlog -= count;
    load->answered += count;
    load->since_ns = now_ns;
}

static bool is_full(const struct replica_load *load)
{
    return load->backlog >= LEAST_BACKLOG &&
           (load->backlog >= BACKLOG_PER_ANSWER * load->answered ||
            load->backlog * service_ns(load) >= AHEAD_NS + 2 * (double)load->least_latency_ns);
}

/*
 * Estimates when the backlog will be done. A replica whose result is late is assumed to stay late.
 */
static double ready_in_ns(const struct replica_load *load, int64_t now_ns)
{
    double late_ns = (double)(now_ns - load->since_ns) - service_ns(load);

    return load->backlog ? load->backlog * service_ns(load) + MAX(late_ns, 0) : 0;
}

int balancer_choose(struct replica_load *const *loads, size_t count, uint64_t waiting,
                    int64_t now_ns)
{
    double soonest_ns = INFINITY, done_by_full_replicas = 0;
    int best = -1, untried = -1;

    for (int i = 0; i < (int)count; i++) {
        const struct replica_load *load = loads[i];

        if (!load->is_reachable)
            continue;
        if (load->served <= 0 || is_stale(load, now_ns)) {
            if (load->backlog < LEAST_BACKLOG &&
                (untried < 0 || load->backlog < loads[untried]->backlog))
                untried = i;
        } else if (!is_full(load) && ready_in_ns(load, now_ns) + service_ns(load) < soonest_ns) {
            soonest_ns = ready_in_ns(load, now_ns) + service_ns(load);
            best = i;
        }
    }
    if (untried >= 0 || best < 0)
        return untried;
    for (size_t i = 0; i < count; i++) {
        const struct replica_load *load = loads[i];

        if (load->is_reachable && load->served > 0 && is_full(load))
            done_by_full_replicas +=
                floor(MAX(soonest_ns - ready_in_ns(load, now_ns), 0) / service_ns(load));
    }
    return done_by_full_replicas < (double)waiting ? best : -1;
}
