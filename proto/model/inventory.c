#include "proto/model/inventory.h"

#include <string.h>

#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/gpu_model.h"

enum {
    MOST_UNENFORCED = 8
};

static bool notes_fit(const Inventory *inventory)
{
    for (size_t i = 0; i < inventory->n_unenforced; i++)
        if (i == MOST_UNENFORCED || !text_is_name(inventory->unenforced[i]))
            return false;
    return text_fits(inventory->note, NOTE_MOST_BYTES) &&
           text_fits(inventory->sandbox_fault, NOTE_MOST_BYTES) &&
           text_fits(inventory->unenforced_cause, NOTE_MOST_BYTES);
}

bool inventory_validate(const Inventory *inventory, struct error *error)
{
    if (!inventory || !inventory->cpus || inventory->cpus > NODE_MOST_CPUS || !inventory->mem_mib ||
        inventory->mem_mib > SIZE_MAX_MIB || inventory->n_gpus > NODE_MOST_GPUS ||
        !notes_fit(inventory))
        return FAIL(error, "a node needs cores and memory, and at most %d GPUs", NODE_MOST_GPUS);
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        const Gpu *gpu = inventory->gpus[i];

        if (!*gpu->uuid || !text_fits(gpu->uuid, UUID_MOST_BYTES) ||
            !text_fits(gpu->model, GPU_MODEL_MAX_BYTES) || gpu->mem_mib > SIZE_MAX_MIB)
            return FAIL(error, "GPU %zu needs a UUID and a model of at most %d bytes", i,
                        GPU_MODEL_MAX_BYTES);
        for (size_t j = 0; j < i; j++)
            if (strcmp(gpu->uuid, inventory->gpus[j]->uuid) == 0 ||
                gpu->index == inventory->gpus[j]->index)
                return FAIL(error, "GPU %s is listed twice", gpu->uuid);
    }
    return true;
}

static bool gpu_condition_fits(const GpuCondition *gpu)
{
    for (size_t i = 0; i < gpu->n_foreign; i++)
        if (i == GPU_MOST_FOREIGN || !text_fits(gpu->foreign[i]->account, NAME_MAX_BYTES) ||
            !text_fits(gpu->foreign[i]->program, NAME_MAX_BYTES))
            return false;
    return text_fits(gpu->uuid, UUID_MOST_BYTES) && text_fits(gpu->fault, NOTE_MOST_BYTES);
}

bool condition_validate(const Condition *condition, struct error *error)
{
    bool valid = condition && text_fits(condition->fault, NOTE_MOST_BYTES) &&
                 condition->n_gpus <= NODE_MOST_GPUS && condition->n_cached <= NODE_MOST_CACHED &&
                 condition->overload_percent <= NODE_MOST_OVERLOAD_PERCENT;

    for (size_t i = 0; valid && i < condition->n_gpus; i++)
        valid = gpu_condition_fits(condition->gpus[i]);
    for (size_t i = 0; valid && i < condition->n_attempts; i++)
        valid = condition->attempts[i]->id && condition->attempts[i]->usage;
    return valid || FAIL(error, "the node's report is malformed");
}

static bool declare_model(struct arena *arena, char *rest, Inventory *inventory,
                          struct error *error)
{
    char *model = strsep(&rest, ":");
    const char *count_text = strsep(&rest, ":");
    uint64_t mem_mib = 0;
    uint32_t count;

    if (!count_text || !*gpu_model_of(model).words || !text_fits(model, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "write MODEL:N or MODEL:N:MEM, like a100:8:80G");
    if (!parse_count(count_text, 0, NODE_MOST_GPUS - (uint32_t)inventory->n_gpus, &count, error) ||
        (rest && !parse_size_mib(rest, &mem_mib, error)))
        return false;
    while (count--) {
        ARENA_NEW(arena, Gpu, gpu, GPU__INIT);

        gpu->model = model;
        gpu->mem_mib = mem_mib;
        gpu->index = (uint32_t)inventory->n_gpus;
        gpu->declared = true;
        inventory->gpus[inventory->n_gpus++] = gpu;
    }
    return true;
}

bool inventory_declare(struct arena *arena, const struct declaration *declared,
                       Inventory *inventory, struct error *error)
{
    inventory__init(inventory);
    inventory->cpus_declared = declared->cpus != NULL;
    inventory->mem_declared = declared->mem != NULL;
    if (declared->cpus && !parse_count(declared->cpus, 1, NODE_MOST_CPUS, &inventory->cpus, error))
        return FAIL(error, "--cpus: %s", error->text);
    if (declared->mem && !parse_size_mib(declared->mem, &inventory->mem_mib, error))
        return FAIL(error, "--mem: %s", error->text);
    if (declared->mem && !inventory->mem_mib)
        return FAIL(error, "--mem: a node needs some memory; write a size like 64G");
    if (!declared->gpus || strcmp(declared->gpus, "none") == 0 || strcmp(declared->gpus, "0") == 0)
        return true;
    inventory->gpus = ARENA_ARRAY(arena, Gpu *, NODE_MOST_GPUS);
    for (char *rest = arena_strdup(arena, declared->gpus); rest;)
        if (!declare_model(arena, strsep(&rest, ","), inventory, error))
            return FAIL(error, "--gpus %s: %s", declared->gpus, error->text);
    return true;
}
