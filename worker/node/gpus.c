#include "worker/node/gpus.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    TIMEOUT_INTERVALS = 6 /* A driver that has not answered within this many counts as hung. */
};

void gpus_free(struct gpus *gpus)
{
    probe_client_close(&gpus->probe_client);
    arena_free(&gpus->arena);
}

const struct gpu *gpus_find(const struct gpus *gpus, const char *uuid)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (strcmp(gpus->list[i].probed->uuid, uuid) == 0)
            return &gpus->list[i];
    return NULL;
}

bool gpus_have_files(const struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (!*gpus->list[i].probed->fault && !gpus->list[i].probed->n_files)
            return false;
    return gpus->count > 0;
}

void gpus_note_vacated(struct gpus *gpus, const char *uuid)
{
    struct gpu *gpu = (struct gpu *)gpus_find(gpus, uuid);

    if (gpu)
        gpu->vacated_round = gpus->rounds_asked;
}

uint64_t gpus_request_round(struct gpus *gpus, bool in_new_probe)
{
    gpus->wants_new_probe |= in_new_probe;
    return gpus->round_requested = gpus->rounds_asked + 1;
}

bool gpus_close_driver(struct gpus *gpus)
{
    if (MAX(gpus->rounds_asked, gpus->round_requested) > gpus->rounds_answered)
        return false;
    /* A probe that is stuck in the driver must be remembered, so that no second one starts. */
    if (!gpus->probe_client.killed)
        probe_client_close(&gpus->probe_client);
    return gpus->driver_is_closed = true;
}

int64_t gpus_ask(struct gpus *gpus, int64_t interval_us)
{
    if (!gpus->uses_driver)
        return NEVER_US;
    if (gpus->rounds_asked == gpus->rounds_answered &&
        (gpus->round_requested > gpus->rounds_asked || !gpus->rounds_asked ||
         gpus->driver_is_closed || clock_steady_us() >= gpus->asked_us + interval_us)) {
        probe_client_ask_gpus(&gpus->probe_client, TIMEOUT_INTERVALS * interval_us,
                              gpus->wants_new_probe);
        gpus->rounds_asked++;
        gpus->wants_new_probe = false;
        gpus->asked_us = clock_steady_us();
    }
    return gpus->rounds_asked > gpus->rounds_answered ? gpus->probe_client.deadline_us
                                                      : gpus->asked_us + interval_us;
}

/*
 * `unoffered` counts the earlier GPUs that work but are not offered, since they have numbers too.
 */
static void add_gpu(struct gpus *gpus, const ProbedGpu *probed, uint32_t unoffered)
{
    uint32_t ordinal = unoffered;

    if (!*probed->uuid || gpus_find(gpus, probed->uuid) || gpus->count == NODE_MOST_GPUS)
        return;
    for (size_t i = 0; i < gpus->count; i++)
        ordinal += !*gpus->list[i].probed->fault;
    gpus->needs_uuids |= probed->is_mig;
    gpus->list[gpus->count++] = (struct gpu){probed, .ordinal = ordinal};
}

/* A GPU whose bus address is still listed was only split into MIG instances, or made whole. */
static bool was_replaced(const Probe *probe, const ProbedGpu *gone)
{
    for (size_t i = 0; *gone->bus_id && i < probe->n_gpus; i++)
        if (strcmp(probe->gpus[i]->bus_id, gone->bus_id) == 0)
            return true;
    return false;
}

static void rebuild_list(struct gpus *gpus, const struct gpus *before, const Probe *probe)
{
    uint32_t unoffered = 0;

    gpus->list = ARENA_ARRAY(&gpus->arena, struct gpu, probe->n_gpus + before->count);
    gpus->count = 0;
    gpus->needs_uuids = probe->has_doubtful_card;
    for (size_t i = 0; i < probe->n_gpus; i++) {
        ProbedGpu *probed = codec_clone(&gpus->arena, probe->gpus[i]);
        const struct gpu *known = gpus_find(before, probed->uuid);

        /* A failing card may no longer report its model and size. */
        if (known && *probed->fault) {
            probed->model = arena_strdup(&gpus->arena, known->probed->model);
            probed->mem_mib = known->probed->mem_mib;
            probed->has_system_memory = known->probed->has_system_memory;
        }
        if (gpu_choice_has(&gpus->choice, probed->uuid)) {
            add_gpu(gpus, probed, unoffered);
        } else {
            unoffered += !*probed->fault;
            gpus->needs_uuids |= probed->is_mig;
        }
    }
    for (size_t i = 0; i < before->count; i++) {
        ProbedGpu gone = *before->list[i].probed;

        gone.fault = GPU_VANISHED_FAULT;
        gone.is_lost = true;
        gone.used_mib = gone.percent = -1;
        gone.n_processes = 0;
        if (!gpus_find(gpus, gone.uuid) && !was_replaced(probe, &gone))
            add_gpu(gpus, codec_clone(&gpus->arena, &gone), 0);
    }
}

static void fill_inventory(struct gpus *gpus, const Probe *probe, Inventory *inventory)
{
    inventory->gpus = ARENA_ARRAY(&gpus->arena, Gpu *, gpus->count);
    inventory->n_gpus = gpus->count;
    inventory->gpus_unknown = false;
    inventory->note =
        arena_strdup(&gpus->arena, probe->no_driver ? probe->driver_fault : probe->note);
    for (size_t i = 0; i < gpus->count; i++) {
        ARENA_NEW(&gpus->arena, Gpu, gpu, GPU__INIT);
        const ProbedGpu *probed = gpus->list[i].probed;

        gpu->uuid = probed->uuid;
        gpu->model = probed->model;
        gpu->mem_mib =
            !probed->mem_mib && probed->has_system_memory ? inventory->mem_mib : probed->mem_mib;
        gpu->index = (uint32_t)i;
        gpu->faulty = *probed->fault != '\0';
        inventory->gpus[i] = gpu;
    }
}

/* Returns whether the GPU has come into foreign use, or gone out of it. */
static bool update_condition(struct gpus *gpus, struct gpu *gpu, const struct gpu *before,
                             struct gpu_owner owner)
{
    ARENA_NEW(&gpus->arena, GpuCondition, condition, GPU_CONDITION__INIT);

    owner.has_job |= before && before->vacated_round == gpus->rounds_answered;
    gpu->condition = condition;
    gpu->job_mib = foreign_use_classify(&gpus->arena, gpu->probed, owner, condition);
    condition->uuid = gpu->probed->uuid;
    condition->used_mib = gpu->probed->used_mib;
    condition->percent = gpu->probed->percent;
    condition->fault = gpu->probed->fault;
    if (*condition->fault && !(before && *before->probed->fault))
        log_line("GPU %s is faulty: %s", condition->uuid, condition->fault);
    /* Only a new probe process sees that a faulty card has recovered. */
    gpus->wants_new_probe |= *condition->fault != '\0';
    return !condition->n_foreign != !(before && before->condition->n_foreign);
}

static bool apply_answer(struct gpus *gpus, const Probe *probe, Inventory *inventory,
                         gpu_owner_lookup *find_owner, void *context)
{
    struct gpus before = *gpus;
    blob packed = codec_pack(&before.arena, inventory);
    bool affects_scheduling = false;

    gpus->arena = (struct arena){0};
    rebuild_list(gpus, &before, probe);
    fill_inventory(gpus, probe, inventory);
    for (struct gpu *gpu = gpus->list; gpu < gpus->list + gpus->count; gpu++)
        affects_scheduling |= update_condition(gpus, gpu, gpus_find(&before, gpu->probed->uuid),
                                               find_owner(context, gpu->probed->uuid));
    gpus->version += !blob_equal(packed, codec_pack(&before.arena, inventory));
    arena_free(&before.arena);
    return affects_scheduling || gpus->version != before.version;
}

bool gpus_receive(struct gpus *gpus, Inventory *inventory, gpu_owner_lookup *find_owner,
                  void *context, bool *affects_scheduling)
{
    struct arena arena = {0};
    const Probe *probe =
        gpus->uses_driver ? probe_client_receive_gpus(&gpus->probe_client, &arena) : NULL;
    struct error error;

    if (!probe)
        return false;
    gpus->rounds_answered = gpus->rounds_asked;
    *affects_scheduling |= gpus->driver_is_closed;
    gpus->driver_is_closed = false;
    if ((probe->no_driver || !*probe->driver_fault) &&
        !gpu_choice_resolve(&gpus->choice, probe, &error))
        die("%s", error.text);
    if (probe->no_driver && !gpus->count) {
        log_line("warning: %s", probe->driver_fault);
        gpus->uses_driver = false;
        probe_client_close(&gpus->probe_client);
    }
    error_set(&gpus->driver_fault, "%s", gpus->uses_driver ? probe->driver_fault : "");
    /* Running jobs usually survive a fault of the driver, so the list stays as it was. */
    if (*gpus->driver_fault.text)
        gpus->wants_new_probe = true;
    else
        *affects_scheduling |= apply_answer(gpus, probe, inventory, find_owner, context);
    arena_free(&arena);
    return true;
}
