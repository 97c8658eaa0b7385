#include "worker/attempt/health.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "worker/attempt/worker_state.h"

#define LAUNCH_FAULT_US (10 * SECOND_US)
/* With less free space than this, the logs of new jobs would be lost at once. */
#define LEAST_FREE_BYTES (4 * MIB_BYTES)

const char *health_fault(const struct worker *worker)
{
    if (worker->is_leaving)
        return "it is about to leave the grid";
    if (worker->health.disk_is_full)
        return "the disk with the worker's state is full";
    if (*worker->staging.space.fault.text)
        return worker->staging.space.fault.text;
    if (*worker->gpus.driver_fault.text)
        return worker->gpus.driver_fault.text;
    if (worker->inventory.gpus_unknown)
        return "the GPU driver has not answered yet";
    return clock_steady_us() < worker->health.launch_fault_until_us
               ? worker->health.launch_fault.text
               : "";
}

void health_check_disk(struct health *health, struct store *attempt_store)
{
    /* Assignments come in batches, and one check is enough for a batch. */
    if (clock_steady_us() < health->next_disk_check_us)
        return;
    health->next_disk_check_us = clock_steady_us() + MILLISECOND_US;
    health->disk_is_full = store_disk_free_bytes(attempt_store) < LEAST_FREE_BYTES ||
                           !attempt_store_has_room(attempt_store);
}

/* The figure moves in whole steps, with hysteresis, since each change makes the broker replan. */
void health_check_load(struct health *health)
{
    enum {
        STEP_PERCENT = 25
    };

    if (health->ignores_load)
        return;

    double load = strtod(kernel_read("/proc", "loadavg").text, NULL);
    double percent = MIN(MAX(100 * load / (double)sysconf(_SC_NPROCESSORS_ONLN) - 100, 0),
                         NODE_MOST_OVERLOAD_PERCENT);

    if (percent + STEP_PERCENT > health->overload_percent &&
        percent - STEP_PERCENT < health->overload_percent)
        return;
    health->overload_percent = (uint32_t)percent / STEP_PERCENT * STEP_PERCENT;
    health->must_report = true;
}

void health_note_launch_fault(struct health *health, const char *cause)
{
    error_set(&health->launch_fault, "%s", cause);
    text_repair(health->launch_fault.text);
    health->launch_fault_until_us = clock_steady_us() + LAUNCH_FAULT_US;
}

void health_clear_launch_fault(struct health *health)
{
    health->launch_fault_until_us = 0;
}

/*
 * A busy broker or worker can only make a sample longer than the network's true round trip. So a
 * shorter sample replaces the estimate, and a longer one raises it by an eighth at most.
 */
void health_note_round_trip(struct health *health, int64_t sent_us)
{
    int64_t sample_us = MIN(MAX(clock_steady_us() - sent_us, 1), UINT32_MAX);
    int64_t before_us = health->round_trip_us, reported_us = health->reported.round_trip_us;

    health->round_trip_us =
        before_us ? MIN(sample_us, before_us + MIN(sample_us - before_us, before_us) / 8)
                  : sample_us;
    health->must_report |= llabs(health->round_trip_us - reported_us) >
                           MAX(reported_us / 4, reported_us ? 2 * MILLISECOND_US : 0);
}

void health_note_inventory_change(struct health *health)
{
    health->reported.gpus_version = UINT64_MAX;
    health->must_report = true;
}
