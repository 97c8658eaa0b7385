/* NVIDIA's cards and MIG instances, and what is using them. */
#include <string.h>

#include "base/os/files.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/gpu_model.h"
#include "proto/model/gpu_vendor.h"
#include "proto/model/inventory.h"
#include "worker/libexec/probe/nvml_library.h"
#include "worker/libexec/probe/probe.h"

enum {
    MOST_PROCESSES = 1024,
    MOST_MIG_INSTANCES = 64,
    MOST_FILES = 3,
    DEVICES_LIST_MOST_BYTES = 64 * 1024
};

struct survey {
    const struct gpu_vendor *vendor;
    const struct nvml *nvml;
    struct arena *arena;
    Probe *probe;
};

/* These say that a card does not offer a value, and not that anything is wrong with it. */
static bool is_harmless(int status)
{
    switch (status) {
    case NVML_OK:
    case NVML_INVALID_ARGUMENT: /* A MIG instance gives this for what only a card has. */
    case NVML_NOT_SUPPORTED:
    case NVML_NO_PERMISSION:
    case NVML_NOT_FOUND:
    case NVML_INSUFFICIENT_SIZE:
    case NVML_FUNCTION_NOT_FOUND:
    case NVML_CORRUPTED_INFOROM:
    case NVML_NO_DATA:
    case NVML_ARGUMENT_VERSION_MISMATCH:
    case NVML_DEPRECATED:
        return true;
    default:
        return false;
    }
}

static bool means_lost(int status)
{
    return status == NVML_GPU_IS_LOST || status == NVML_RESET_REQUIRED ||
           status == NVML_GPU_NOT_FOUND || status == NVML_INSUFFICIENT_POWER ||
           status == NVML_IRQ_ISSUE;
}

/* A harmless failure only makes that value unknown. Any other makes the card faulty. */
static bool succeeds(const struct survey *survey, ProbedGpu *gpu, int status)
{
    if (is_harmless(status))
        return status == NVML_OK;
    gpu->fault = arena_strdup(survey->arena, survey->nvml->error_string(status));
    gpu->is_lost |= means_lost(status);
    survey->probe->has_doubtful_card |= status != NVML_GPU_IS_LOST;
    return false;
}

static void add_processes(const struct survey *survey, void *device, nvml_list_processes *list,
                          ProbedGpu *gpu)
{
    /* Twice the room, in case a driver's records are larger than it should write. */
    static struct nvml_process found[2 * MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;

    if (!list || !succeeds(survey, gpu, list(device, &count, found)) || count > MOST_PROCESSES)
        return;

    GpuProcess **all = ARENA_ARRAY(survey->arena, GpuProcess *, gpu->n_processes + count);

    for (size_t i = 0; i < gpu->n_processes; i++)
        all[i] = gpu->processes[i];
    gpu->processes = all;
    for (const struct nvml_process *each = found; each < found + count; each++) {
        size_t at = 0;

        while (at < gpu->n_processes && all[at]->pid != each->pid)
            at++;
        if (at == gpu->n_processes) {
            ARENA_NEW(survey->arena, GpuProcess, process, GPU_PROCESS__INIT);

            process->pid = each->pid;
            process->mem_mib = -1;
            all[gpu->n_processes++] = process;
        }
        if (each->used / MIB_BYTES <= SIZE_MAX_MIB)
            all[at]->mem_mib = MAX(all[at]->mem_mib, (int64_t)(each->used / MIB_BYTES));
        *(list == survey->nvml->drawing ? &all[at]->draws : &all[at]->computes) = true;
    }
}

/* Such a card is a NUMA node. Drivers before 550 cannot be asked, so the known models count too. */
static bool has_memory_under_linux(const struct nvml *nvml, void *device, const ProbedGpu *gpu)
{
    unsigned node;

    return (nvml->numa_node && nvml->numa_node(device, &node) == NVML_OK) ||
           gpu_model_matches("gh200,gb200,gb300", gpu->model);
}

static void add_use(const struct survey *survey, void *device, ProbedGpu *gpu)
{
    const struct nvml *nvml = survey->nvml;
    struct nvml_memory_v2 exact = {NVML_MEMORY_V2};
    struct nvml_utilization rates;
    struct nvml_memory memory;
    int status = nvml->memory(device, &memory);

    gpu->used_mib = gpu->percent = -1;
    /* A card that cannot even count its memory is beyond use, whatever else it answers. */
    gpu->is_lost |= status == NVML_UNKNOWN;
    gpu->has_system_memory =
        (status == NVML_NOT_SUPPORTED && !gpu->is_mig) || has_memory_under_linux(nvml, device, gpu);
    if (succeeds(survey, gpu, status)) {
        if (nvml->memory_v2 && nvml->memory_v2(device, &exact) == NVML_OK)
            memory.used = exact.used;
        gpu->mem_mib = memory.total / MIB_BYTES;
        gpu->used_mib = (int64_t)(memory.used / MIB_BYTES);
    }
    if (nvml->utilization && succeeds(survey, gpu, nvml->utilization(device, &rates)) &&
        rates.gpu <= 100)
        gpu->percent = rates.gpu;
    add_processes(survey, device, nvml->computing, gpu);
    add_processes(survey, device, nvml->mps_clients, gpu);
    add_processes(survey, device, nvml->drawing, gpu);
}

static void add_file(const struct survey *survey, ProbedGpu *gpu, int64_t major, int64_t minor)
{
    ARENA_NEW(survey->arena, DeviceFile, file, DEVICE_FILE__INIT);

    file->major = (uint32_t)major;
    file->minor = (uint32_t)minor;
    gpu->files[gpu->n_files++] = file;
}

/* A device that gives its UUID and fails afterwards is faulty. NULL if it gives none. */
static ProbedGpu *identify(const struct survey *survey, void *device, int *status)
{
    char uuid[NVML_TEXT_BYTES] = "", name[NVML_TEXT_BYTES] = "";

    if ((*status = survey->nvml->uuid(device, uuid, sizeof(uuid) - 1)))
        return NULL;

    ARENA_NEW(survey->arena, ProbedGpu, gpu, PROBED_GPU__INIT);
    bool named = succeeds(survey, gpu, survey->nvml->name(device, name, sizeof(name) - 1));

    text_repair(uuid);
    text_repair(name);
    gpu->uuid = arena_strdup(survey->arena, uuid);
    gpu->model = arena_strdup(survey->arena, named ? name : "unknown");
    gpu->files = ARENA_ARRAY(survey->arena, DeviceFile *, MOST_FILES);
    return gpu;
}

static int64_t capabilities_major(void)
{
    struct buffer list = {0};
    struct error error;

    file_read("/proc/devices", DEVICES_LIST_MOST_BYTES, &list, &error);

    const char *text = buffer_text(&list), *at = strstr(text, " nvidia-caps\n");

    while (at && at > text && at[-1] != '\n')
        at--;

    int64_t major = at ? strtol(at, NULL, 10) : -1;

    buffer_free(&list);
    return major;
}

/* An instance is opened through its card's file and two capability files, or through none known. */
static void add_instance_files(const struct survey *survey, const ProbedGpu *card, void *instance,
                               ProbedGpu *gpu)
{
    const struct nvml *nvml = survey->nvml;
    unsigned outer, inner;

    if (!card->n_files || !nvml->gpu_instance || !nvml->compute_instance ||
        nvml->gpu_instance(instance, &outer) || nvml->compute_instance(instance, &inner))
        return;

    struct path folder = path_format("/proc/driver/nvidia/capabilities/gpu%u/mig/gi%u",
                                     card->files[0]->minor, outer);
    int64_t major = capabilities_major(),
            minors[] = {
                kernel_field(kernel_read(folder.text, "access").text, "DeviceFileMinor:"),
                kernel_field(kernel_read(folder.text, path_format("ci%u/access", inner).text).text,
                             "DeviceFileMinor:")};

    if (major < 0 || minors[0] < 0 || minors[1] < 0)
        return;
    add_file(survey, gpu, survey->vendor->device_major, card->files[0]->minor);
    add_file(survey, gpu, major, minors[0]);
    add_file(survey, gpu, major, minors[1]);
}

/* In bus order, and within a card as they come. */
static void list_gpu(const struct survey *survey, void *device, ProbedGpu *gpu)
{
    Probe *probe = survey->probe;
    size_t at = probe->n_gpus;

    if (at == NODE_MOST_GPUS)
        return;
    add_use(survey, device, gpu);
    for (probe->n_gpus++; at && strcmp(probe->gpus[at - 1]->bus_id, gpu->bus_id) > 0; at--)
        probe->gpus[at] = probe->gpus[at - 1];
    probe->gpus[at] = gpu;
}

/* Returns whether the card is split, and so no device itself. */
static bool list_instances(const struct survey *survey, void *device, ProbedGpu *card)
{
    const struct nvml *nvml = survey->nvml;
    unsigned split = 0, pending, count = 0;

    if (!nvml->mig_mode || !succeeds(survey, card, nvml->mig_mode(device, &split, &pending)) ||
        !split)
        return false;
    if (!nvml->mig_count || !nvml->mig_handle ||
        !succeeds(survey, card, nvml->mig_count(device, &count)))
        return !*card->fault;
    for (unsigned i = 0; i < MIN(count, MOST_MIG_INSTANCES); i++) {
        void *instance;
        int status = nvml->mig_handle(device, i, &instance);
        ProbedGpu *gpu = status ? NULL : identify(survey, instance, &status);

        if (!gpu)
            continue;
        gpu->is_mig = true;
        gpu->bus_id = card->bus_id;
        gpu->fault = *card->fault ? card->fault : gpu->fault;
        gpu->is_lost |= card->is_lost;
        if (!strstr(gpu->model, " MIG "))
            gpu->model = arena_printf(survey->arena, "%.80s MIG 1g", card->model);
        add_instance_files(survey, card, instance, gpu);
        list_gpu(survey, instance, gpu);
    }
    return true;
}

static void list_card(const struct survey *survey, unsigned index)
{
    const struct nvml *nvml = survey->nvml;
    struct nvml_pci pci;
    unsigned minor;
    void *device;
    int status = nvml->handle(index, &device);
    ProbedGpu *card = status ? NULL : identify(survey, device, &status);

    if (!card) {
        survey->probe->has_doubtful_card |= status != NVML_GPU_IS_LOST && !is_harmless(status);
        survey->probe->note =
            arena_printf(survey->arena, "GPU %u fails: %s", index, nvml->error_string(status));
        return;
    }
    if (succeeds(survey, card, nvml->pci(device, &pci)))
        card->bus_id = pci_bus_id(survey->arena, pci.domain, pci.bus, pci.device);
    if (nvml->minor && succeeds(survey, card, nvml->minor(device, &minor)))
        add_file(survey, card, survey->vendor->device_major, minor);
    if (!list_instances(survey, device, card))
        list_gpu(survey, device, card);
}

/* The device filter needs the file of every card in use, so one card must not switch it off. */
static void fault_cards_without_file(Probe *probe)
{
    bool has_any = false;

    for (size_t i = 0; i < probe->n_gpus; i++)
        has_any |= probe->gpus[i]->n_files > 0;
    for (size_t i = 0; has_any && i < probe->n_gpus; i++) {
        ProbedGpu *gpu = probe->gpus[i];

        if (!gpu->n_files && !gpu->is_mig && !*gpu->fault) {
            gpu->fault = "the driver does not name its device file";
            probe->has_doubtful_card = true;
        }
    }
}

Probe *nvml_probe(struct arena *arena, const struct gpu_vendor *vendor)
{
    static struct nvml nvml;
    static bool started;
    ARENA_NEW(arena, Probe, probe, PROBE__INIT);
    struct error error;
    enum nvml_loading loading = started ? NVML_LOADED : nvml_load(&nvml, &error);
    unsigned count = 0;
    int status;

    if (loading != NVML_LOADED) {
        probe->driver_fault = arena_strdup(arena, error.text);
        probe->no_driver = loading == NVML_ABSENT;
        return probe;
    }
    if ((!started && (status = nvml.init())) || (status = nvml.count(&count))) {
        probe->driver_fault =
            arena_printf(arena, "the NVIDIA driver fails: %s", nvml.error_string(status));
        probe->no_driver = status == NVML_DRIVER_NOT_LOADED && !pci_has_card(vendor);
        return probe;
    }
    started = true;
    probe->gpus = ARENA_ARRAY(arena, ProbedGpu *, NODE_MOST_GPUS);
    for (unsigned i = 0; i < MIN(count, NODE_MOST_GPUS); i++)
        list_card(&(struct survey){vendor, &nvml, arena, probe}, i);
    fault_cards_without_file(probe);
    return probe;
}
