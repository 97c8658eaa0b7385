#include "worker/attempt/health.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "worker/attempt/report.h"

#define LAUNCH_FAULT_US (10 * SECOND_US)
/* With less, the logs of new jobs would be lost at once. */
#define LEAST_FREE_BYTES (4 * MIB_BYTES)

void health_check_disk(struct worker *worker)
{
    /* Assignments come several at a time. */
    if (clock_steady_us() < worker->health.next_disk_check_us)
        return;
    worker->health.next_disk_check_us = clock_steady_us() + MILLISECOND_US;
    worker->health.disk_is_full = store_disk_free_bytes(worker->attempt_store) < LEAST_FREE_BYTES ||
                                  !attempt_store_has_room(worker->attempt_store);
}

const char *health_fault(struct worker *worker)
{
    if (worker->shutdown_plan.closed_us)
        return "it is about to leave the grid";
    if (worker->health.disk_is_full)
        return "the disk with the worker's state is full";
    if (*worker->stages.room.fault.text)
        return worker->stages.room.fault.text;
    if (*worker->gpus.driver_fault.text)
        return worker->gpus.driver_fault.text;
    if (worker->inventory.gpus_unknown)
        return "the NVIDIA driver has not answered yet";
    return clock_steady_us() < worker->health.launch_fault_until_us
               ? worker->health.launch_fault.text
               : "";
}

void health_note_launch_fault(struct worker *worker, const char *cause)
{
    error_set(&worker->health.launch_fault, "%s", cause);
    text_repair(worker->health.launch_fault.text);
    worker->health.launch_fault_until_us = clock_steady_us() + LAUNCH_FAULT_US;
}

void health_note_release(struct worker *worker)
{
    worker->health.launch_fault_until_us = 0;
}

/* A busy end only ever adds to it, so a longer one counts for little. */
void health_note_round_trip(struct worker *worker, int64_t sent_us)
{
    struct health *health = &worker->health;
    int64_t sample_us = MIN(MAX(clock_steady_us() - sent_us, 1), UINT32_MAX),
            before_us = health->round_trip_us;

    health->round_trip_us =
        before_us ? MIN(sample_us, before_us + MIN(sample_us - before_us, before_us) / 8)
                  : sample_us;
    health->has_news |=
        llabs(health->round_trip_us - health->told_round_trip_us) >
        MAX(health->told_round_trip_us / 4, health->told_round_trip_us ? 2 * MILLISECOND_US : 0);
}

Condition *health_condition(struct worker *worker, struct arena *arena)
{
    ARENA_NEW(arena, Condition, condition, CONDITION__INIT);
    struct health *health = &worker->health;

    condition->fault = arena_strdup(arena, health_fault(worker));
    if (strcmp(condition->fault, health->told_fault.text) != 0)
        log_line("%s%s", *condition->fault ? "takes no jobs: " : "takes jobs again",
                 condition->fault);
    error_set(&health->told_fault, "%s", condition->fault);
    health->has_news = false;
    condition->gpus = ARENA_ARRAY(arena, GpuCondition *, worker->gpus.count);
    for (size_t i = 0; i < worker->gpus.count; i++) {
        GpuCondition *gpu = arena_copy(arena, worker->gpus.list[i].condition, sizeof(*gpu));

        if (*worker->gpus.driver_fault.text || worker->gpus.is_released)
            gpu->used_mib = gpu->percent = -1;
        if (worker->gpus.is_released)
            gpu->n_foreign = 0;
        condition->gpus[condition->n_gpus++] = gpu;
    }
    reports_add_usage(worker, arena, condition);
    condition->round_trip_us = (uint32_t)(health->told_round_trip_us = health->round_trip_us);
    condition->bytes_per_s = worker->stages.bytes_per_s;
    condition->cached = worker->stages.cached.items;
    condition->n_cached = worker->stages.cached.len;
    condition->is_sending = worker->stages.is_sending;
    condition->overload_percent = health->overload_percent;
    return condition;
}

static void note_unenforced(Inventory *inventory, char *what, const char *cause)
{
    inventory->unenforced[inventory->n_unenforced++] = what;
    if (!*inventory->unenforced_cause)
        inventory->unenforced_cause = (char *)cause;
}

Inventory *health_inventory(struct worker *worker, struct arena *arena)
{
    enum {
        KINDS = 4
    };
    Inventory *inventory = arena_copy(arena, &worker->inventory, sizeof(*inventory));
    const struct cgroups *cgroups = &worker->cgroups;
    const char *why_unenforced = cgroups->why_unenforced.text;

    inventory->unenforced = ARENA_ARRAY(arena, char *, KINDS);
    if (!cgroups_confine_processes(cgroups))
        note_unenforced(inventory, "processes", why_unenforced);
    if (!*cgroups->paths.folders[JOB_CGROUP_MEMORY])
        note_unenforced(inventory, "memory", why_unenforced);
    if (!*cgroups->paths.folders[JOB_CGROUP_CPUSET])
        note_unenforced(inventory, "cores", why_unenforced);
    else if (!worker->cores.topology)
        note_unenforced(inventory, "cores", "");
    if (inventory->n_gpus && !cgroups->filters_devices)
        note_unenforced(inventory, "gpus", why_unenforced);
    else if (inventory->n_gpus && !gpus_have_files(&worker->gpus))
        note_unenforced(inventory, "gpus",
                        worker->gpus.uses_driver ? "the driver does not name their files" : "");
    worker->health.told_gpus_version = worker->gpus.version;
    return inventory;
}

/* In steps, and with a margin, so that each wobble does not make the broker plan again. */
static void check_load(struct health *health)
{
    enum {
        STEP_PERCENT = 25
    };
    double load = strtod(kernel_read("/proc", "loadavg").text, NULL);
    double percent = MIN(MAX(100 * load / (double)sysconf(_SC_NPROCESSORS_ONLN) - 100, 0),
                         NODE_MOST_OVERLOAD_PERCENT);

    if (percent + STEP_PERCENT > health->overload_percent &&
        percent - STEP_PERCENT < health->overload_percent)
        return;
    health->overload_percent = (uint32_t)percent / STEP_PERCENT * STEP_PERCENT;
    health->has_news = true;
}

void health_report(struct worker *worker)
{
    struct health *health = &worker->health;
    bool beats = connection_heartbeat_is_due(&worker->connection);
    NodeReport report = NODE_REPORT__INIT;
    struct arena arena = {0};

    if (beats)
        health_check_disk(worker);
    if (beats && !health->ignores_load)
        check_load(health);
    if (!health->has_news && strcmp(health_fault(worker), health->told_fault.text) == 0 &&
        !(beats && (worker->attempts || worker->gpus.count)))
        return;
    if (health->told_gpus_version != worker->gpus.version)
        report.inventory = health_inventory(worker, &arena);
    report.condition = health_condition(worker, &arena);
    connection_send(&worker->connection, MESSAGE_OF(REPORT, report, &report));
    arena_free(&arena);
}
