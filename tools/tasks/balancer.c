#include "tools/tasks/balancer.h"

#include <math.h>

#define AHEAD_NS 250e6
#define MEMORY_NS 100e6
#define STALE_NS 1e9
enum {
    LEAST_BACKLOG = 2,
    /* Else the first to be measured would get all, before the others have answered. */
    BACKLOG_PER_ANSWER = 4,
    MEMORY_TASKS = 32,
    STALE_SERVICES = 20
};

static double service_ns(const struct pace *pace)
{
    return MAX(pace->busy_ns, 1) / pace->served;
}

int64_t pace_service_ns(const struct pace *pace)
{
    return pace->served > 0 ? (int64_t)service_ns(pace) : 0;
}

/* One that seemed slow gets no more tasks, and so could never show otherwise. */
static bool is_stale(const struct pace *pace, int64_t now_ns)
{
    return !pace->backlog && pace->served > 0 &&
           (double)(now_ns - pace->since_ns) > MAX(STALE_NS, STALE_SERVICES * service_ns(pace));
}

void pace_note_task(struct pace *pace, int64_t now_ns)
{
    if (is_stale(pace, now_ns))
        pace->busy_ns = pace->served = 0;
    if (!pace->backlog++)
        pace->since_ns = now_ns;
}

void pace_note_results(struct pace *pace, uint32_t count, int64_t latency_ns, int64_t now_ns)
{
    if (pace->is_warm) {
        pace->busy_ns += (double)(now_ns - pace->since_ns);
        pace->served += count;
    }
    if (pace->served > MEMORY_TASKS && pace->busy_ns > MEMORY_NS) {
        pace->served /= 2;
        pace->busy_ns /= 2;
    }
    pace->least_latency_ns = pace->is_warm ? MIN(pace->least_latency_ns, latency_ns) : latency_ns;
    pace->is_warm = true;
    pace->backlog -= count;
    pace->answered += count;
    pace->since_ns = now_ns;
}

static bool is_full(const struct pace *pace)
{
    return pace->backlog >= LEAST_BACKLOG &&
           (pace->backlog >= BACKLOG_PER_ANSWER * pace->answered ||
            pace->backlog * service_ns(pace) >= AHEAD_NS + 2 * (double)pace->least_latency_ns);
}

/* One that is late with a result is taken to stay as late. */
static double ready_in_ns(const struct pace *pace, int64_t now_ns)
{
    double late_ns = (double)(now_ns - pace->since_ns) - service_ns(pace);

    return pace->backlog ? pace->backlog * service_ns(pace) + MAX(late_ns, 0) : 0;
}

int pace_choose(struct pace *const *paces, size_t count, uint64_t waiting, int64_t now_ns)
{
    double soonest_ns = INFINITY, done_by_the_full = 0;
    int best = -1, untried = -1;

    for (int i = 0; i < (int)count; i++) {
        const struct pace *pace = paces[i];

        if (!pace->is_reachable)
            continue;
        if (pace->served <= 0 || is_stale(pace, now_ns)) {
            if (pace->backlog < LEAST_BACKLOG &&
                (untried < 0 || pace->backlog < paces[untried]->backlog))
                untried = i;
        } else if (!is_full(pace) && ready_in_ns(pace, now_ns) + service_ns(pace) < soonest_ns) {
            soonest_ns = ready_in_ns(pace, now_ns) + service_ns(pace);
            best = i;
        }
    }
    if (untried >= 0 || best < 0)
        return untried;
    for (size_t i = 0; i < count; i++) {
        const struct pace *pace = paces[i];

        if (pace->is_reachable && pace->served > 0 && is_full(pace))
            done_by_the_full +=
                floor(MAX(soonest_ns - ready_in_ns(pace, now_ns), 0) / service_ns(pace));
    }
    return done_by_the_full < (double)waiting ? best : -1;
}
