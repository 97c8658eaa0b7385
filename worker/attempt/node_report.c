#include "worker/attempt/node_report.h"

#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "worker/attempt/attempt.h"

/* Names a limit that the node cannot enforce. The inventory keeps only the first cause. */
static void add_unenforced(Inventory *inventory, char *limit, const char *cause)
{
    inventory->unenforced[inventory->n_unenforced++] = limit;
    if (!*inventory->unenforced_cause)
        inventory->unenforced_cause = (char *)cause;
}

Inventory *node_report_inventory(struct worker *worker, struct arena *arena)
{
    enum {
        LIMIT_COUNT = 4
    };
    Inventory *inventory = arena_copy(arena, &worker->inventory, sizeof(*inventory));
    const struct cgroups *cgroups = &worker->cgroups;
    const char *why_unenforced = cgroups->why_unenforced.text;

    inventory->unenforced = ARENA_ARRAY(arena, char *, LIMIT_COUNT);
    if (!cgroups_confine_processes(cgroups))
        add_unenforced(inventory, "processes", why_unenforced);
    if (!*cgroups->paths.folders[JOB_CGROUP_MEMORY])
        add_unenforced(inventory, "memory", why_unenforced);
    if (!*cgroups->paths.folders[JOB_CGROUP_CPUSET])
        add_unenforced(inventory, "cores", why_unenforced);
    else if (!worker->cores.topology)
        add_unenforced(inventory, "cores", "");
    if (inventory->n_gpus && !cgroups->filters_devices)
        add_unenforced(inventory, "gpus", why_unenforced);
    else if (inventory->n_gpus && !gpus_have_files(&worker->gpus))
        add_unenforced(inventory, "gpus",
                       worker->gpus.uses_driver ? "the driver does not name their files" : "");
    worker->health.reported.gpus_version = worker->gpus.version;
    return inventory;
}

static void add_gpus(const struct gpus *gpus, struct arena *arena, Condition *condition)
{
    condition->gpus = ARENA_ARRAY(arena, GpuCondition *, gpus->count);
    for (size_t i = 0; i < gpus->count; i++) {
        GpuCondition *gpu = arena_copy(arena, gpus->list[i].condition, sizeof(*gpu));

        /* While the driver is faulty or closed, the last samples are out of date. */
        if (*gpus->driver_fault.text || gpus->driver_is_closed)
            gpu->used_mib = gpu->percent = -1;
        if (gpus->driver_is_closed)
            gpu->n_foreign = 0;
        condition->gpus[condition->n_gpus++] = gpu;
    }
}

/* Adds the running attempts, and those with a stager that have yet to start. */
static void add_attempts(struct worker *worker, struct arena *arena, Condition *condition)
{
    struct attempt *attempt;
    size_t count;

    DL_COUNT(worker->attempts, attempt, count);
    condition->attempts = ARENA_ARRAY(arena, AttemptUsage *, count);
    DL_FOREACH (worker->attempts, attempt) {
        bool is_running = attempt->state == ATTEMPT_RUNNING;

        if (!is_running &&
            !(attempt->record && attempt->record->is_staged && attempt->state < ATTEMPT_RUNNING))
            continue;

        ARENA_NEW(arena, AttemptUsage, entry, ATTEMPT_USAGE__INIT);
        int64_t ran_us = is_running ? attempt_run_time_us(attempt) : 0;

        attempt_sample_usage(attempt);
        entry->id = &attempt->id;
        entry->usage = &attempt->usage;
        entry->is_staging = attempt->state == ATTEMPT_STAGING;
        /* The broker would take zero to mean that this worker does not measure run times. */
        entry->ran_us = MAX(ran_us, 1);
        entry->is_frozen = is_running && !attempt->told_to_stop && attempt_is_frozen(attempt);
        entry->staged_percent = attempt->staged_percent;
        condition->attempts[condition->n_attempts++] = entry;
    }
}

Condition *node_report_condition(struct worker *worker, struct arena *arena)
{
    ARENA_NEW(arena, Condition, condition, CONDITION__INIT);
    struct health *health = &worker->health;

    condition->fault = arena_strdup(arena, health_fault(worker));
    if (strcmp(condition->fault, health->reported.fault.text) != 0)
        log_line("%s%s", *condition->fault ? "takes no jobs: " : "takes jobs again",
                 condition->fault);
    add_gpus(&worker->gpus, arena, condition);
    add_attempts(worker, arena, condition);
    condition->round_trip_us = (uint32_t)health->round_trip_us;
    condition->bytes_per_s = worker->staging.bytes_per_s;
    condition->cached = worker->staging.cached.items;
    condition->n_cached = worker->staging.cached.len;
    condition->is_sending = worker->staging.is_sending;
    condition->overload_percent = health->overload_percent;

    error_set(&health->reported.fault, "%s", condition->fault);
    health->reported.round_trip_us = health->round_trip_us;
    health->must_report = false;
    return condition;
}

void node_report_send(struct worker *worker)
{
    struct health *health = &worker->health;
    bool heartbeat_is_due = connection_heartbeat_is_due(&worker->connection);
    bool has_samples = worker->attempts || worker->gpus.count;
    NodeReport report = NODE_REPORT__INIT;
    struct arena arena = {0};

    if (heartbeat_is_due) {
        health_check_disk(health, worker->attempt_store);
        health_check_load(health);
    }
    if (!health->must_report && strcmp(health_fault(worker), health->reported.fault.text) == 0 &&
        !(heartbeat_is_due && has_samples))
        return;
    if (health->reported.gpus_version != worker->gpus.version)
        report.inventory = node_report_inventory(worker, &arena);
    report.condition = node_report_condition(worker, &arena);
    connection_send(&worker->connection, MESSAGE_OF(REPORT, report, &report));
    arena_free(&arena);
}
