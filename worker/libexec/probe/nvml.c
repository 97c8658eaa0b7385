/* The probe for NVIDIA: lists the cards, their MIG instances, and the processes that use them. */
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

struct scan {
    const struct gpu_vendor *vendor;
    const struct nvml *nvml;
    struct arena *arena;
    Probe *probe;
};

/* These statuses mean that a card does not offer a value, and not that it is faulty. */
static bool is_harmless(int status)
{
    switch (status) {
    case NVML_OK:
    case NVML_INVALID_ARGUMENT: /* A MIG instance gives this for a value that only a card has. */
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

/* Returns whether a call succeeded. Any failure that is not harmless marks the GPU as faulty. */
static bool succeeds(const struct scan *scan, ProbedGpu *gpu, int status)
{
    if (is_harmless(status))
        return status == NVML_OK;
    gpu->fault = arena_strdup(scan->arena, scan->nvml->error_string(status));
    gpu->is_lost |= means_lost(status);
    scan->probe->has_doubtful_card |= status != NVML_GPU_IS_LOST;
    return false;
}

static void add_processes(const struct scan *scan, void *device, nvml_list_processes *list,
                          ProbedGpu *gpu)
{
    /* The array has twice the room, in case a driver writes larger records than it should. */
    static struct nvml_process found[2 * MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;

    if (!list || !succeeds(scan, gpu, list(device, &count, found)) || count > MOST_PROCESSES)
        return;

    GpuProcess **all = ARENA_ARRAY(scan->arena, GpuProcess *, gpu->n_processes + count);

    for (size_t i = 0; i < gpu->n_processes; i++)
        all[i] = gpu->processes[i];
    gpu->processes = all;
    for (const struct nvml_process *each = found; each < found + count; each++) {
        size_t at = 0;

        while (at < gpu->n_processes && all[at]->pid != each->pid)
            at++;
        if (at == gpu->n_processes) {
            ARENA_NEW(scan->arena, GpuProcess, process, GPU_PROCESS__INIT);

            process->pid = each->pid;
            process->mem_mib = -1;
            all[gpu->n_processes++] = process;
        }
        if (each->used / MIB_BYTES <= SIZE_MAX_MIB)
            all[at]->mem_mib = MAX(all[at]->mem_mib, (int64_t)(each->used / MIB_BYTES));
        *(list == scan->nvml->drawing ? &all[at]->draws : &all[at]->computes) = true;
    }
}

/*
 * A card whose memory Linux manages is a NUMA node. Drivers before version 550 cannot be asked for
 * that, so the models that are known to be such count too.
 */
static bool has_memory_under_linux(const struct nvml *nvml, void *device, const ProbedGpu *gpu)
{
    unsigned node;

    return (nvml->numa_node && nvml->numa_node(device, &node) == NVML_OK) ||
           gpu_model_matches("gh200,gb200,gb300", gpu->model);
}

static void add_usage(const struct scan *scan, void *device, ProbedGpu *gpu)
{
    const struct nvml *nvml = scan->nvml;
    struct nvml_memory_v2 exact = {NVML_MEMORY_V2};
    struct nvml_utilization rates;
    struct nvml_memory memory;
    int status = nvml->memory(device, &memory);

    gpu->used_mib = gpu->percent = -1;
    /* A card that cannot even report its memory is unusable, whatever else it answers. */
    gpu->is_lost |= status == NVML_UNKNOWN;
    gpu->has_system_memory =
        (status == NVML_NOT_SUPPORTED && !gpu->is_mig) || has_memory_under_linux(nvml, device, gpu);
    if (succeeds(scan, gpu, status)) {
        if (nvml->memory_v2 && nvml->memory_v2(device, &exact) == NVML_OK)
            memory.used = exact.used;
        gpu->mem_mib = memory.total / MIB_BYTES;
        gpu->used_mib = (int64_t)(memory.used / MIB_BYTES);
    }
    if (nvml->utilization && succeeds(scan, gpu, nvml->utilization(device, &rates)) &&
        rates.gpu <= 100)
        gpu->percent = rates.gpu;
    add_processes(scan, device, nvml->computing, gpu);
    add_processes(scan, device, nvml->mps_clients, gpu);
    add_processes(scan, device, nvml->drawing, gpu);
}

static void add_file(const struct scan *scan, ProbedGpu *gpu, int64_t major, int64_t minor)
{
    ARENA_NEW(scan->arena, DeviceFile, file, DEVICE_FILE__INIT);

    file->major = (uint32_t)major;
    file->minor = (uint32_t)minor;
    gpu->files[gpu->n_files++] = file;
}

/* Returns NULL if the device gives no UUID. One that fails after that is returned as faulty. */
static ProbedGpu *identify(const struct scan *scan, void *device, int *status)
{
    char uuid[NVML_TEXT_BYTES] = "", name[NVML_TEXT_BYTES] = "";

    if ((*status = scan->nvml->uuid(device, uuid, sizeof(uuid) - 1)))
        return NULL;

    ARENA_NEW(scan->arena, ProbedGpu, gpu, PROBED_GPU__INIT);
    bool named = succeeds(scan, gpu, scan->nvml->name(device, name, sizeof(name) - 1));

    text_repair(uuid);
    text_repair(name);
    gpu->uuid = arena_strdup(scan->arena, uuid);
    gpu->model = arena_strdup(scan->arena, named ? name : "unknown");
    gpu->files = ARENA_ARRAY(scan->arena, DeviceFile *, MOST_FILES);
    return gpu;
}

/* Returns the major number of the MIG capability files, or -1. */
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

/*
 * A MIG instance is opened through its card's device file and two capability files. If any of the
 * three is unknown, none is listed.
 */
static void add_instance_files(const struct scan *scan, const ProbedGpu *card, void *instance,
                               ProbedGpu *gpu)
{
    const struct nvml *nvml = scan->nvml;
    unsigned gpu_instance, compute_instance;

    if (!card->n_files || !nvml->gpu_instance || !nvml->compute_instance ||
        nvml->gpu_instance(instance, &gpu_instance) ||
        nvml->compute_instance(instance, &compute_instance))
        return;

    struct path folder = path_format("/proc/driver/nvidia/capabilities/gpu%u/mig/gi%u",
                                     card->files[0]->minor, gpu_instance);
    int64_t major = capabilities_major(),
            minors[] = {kernel_field(kernel_read(folder.text, "access").text, "DeviceFileMinor:"),
                        kernel_field(kernel_read(folder.text,
                                                 path_format("ci%u/access", compute_instance).text)
                                         .text,
                                     "DeviceFileMinor:")};

    if (major < 0 || minors[0] < 0 || minors[1] < 0)
        return;
    add_file(scan, gpu, scan->vendor->device_major, card->files[0]->minor);
    add_file(scan, gpu, major, minors[0]);
    add_file(scan, gpu, major, minors[1]);
}

/* Inserts the GPU in bus order. The instances of one card stay in the driver's order. */
static void list_gpu(const struct scan *scan, void *device, ProbedGpu *gpu)
{
    Probe *probe = scan->probe;
    size_t at = probe->n_gpus;

    if (at == NODE_MOST_GPUS)
        return;
    add_usage(scan, device, gpu);
    for (probe->n_gpus++; at && strcmp(probe->gpus[at - 1]->bus_id, gpu->bus_id) > 0; at--)
        probe->gpus[at] = probe->gpus[at - 1];
    probe->gpus[at] = gpu;
}

/* Returns whether the card is split into MIG instances, in which case it is not listed itself. */
static bool list_instances(const struct scan *scan, void *device, ProbedGpu *card)
{
    const struct nvml *nvml = scan->nvml;
    unsigned is_split = 0, pending, count = 0;

    if (!nvml->mig_mode || !succeeds(scan, card, nvml->mig_mode(device, &is_split, &pending)) ||
        !is_split)
        return false;
    if (!nvml->mig_count || !nvml->mig_handle ||
        !succeeds(scan, card, nvml->mig_count(device, &count)))
        return !*card->fault;
    for (unsigned i = 0; i < MIN(count, MOST_MIG_INSTANCES); i++) {
        void *instance;
        int status = nvml->mig_handle(device, i, &instance);
        ProbedGpu *gpu = status ? NULL : identify(scan, instance, &status);

        if (!gpu)
            continue;
        gpu->is_mig = true;
        gpu->bus_id = card->bus_id;
        gpu->fault = *card->fault ? card->fault : gpu->fault;
        gpu->is_lost |= card->is_lost;
        if (!strstr(gpu->model, " MIG "))
            gpu->model = arena_printf(scan->arena, "%.80s MIG 1g", card->model);
        add_instance_files(scan, card, instance, gpu);
        list_gpu(scan, instance, gpu);
    }
    return true;
}

static void list_card(const struct scan *scan, unsigned index)
{
    const struct nvml *nvml = scan->nvml;
    struct nvml_pci pci;
    unsigned minor;
    void *device;
    int status = nvml->handle(index, &device);
    ProbedGpu *card = status ? NULL : identify(scan, device, &status);

    if (!card) {
        scan->probe->has_doubtful_card |= status != NVML_GPU_IS_LOST && !is_harmless(status);
        scan->probe->note =
            arena_printf(scan->arena, "GPU %u fails: %s", index, nvml->error_string(status));
        return;
    }
    if (succeeds(scan, card, nvml->pci(device, &pci)))
        card->bus_id = pci_bus_id(scan->arena, pci.domain, pci.bus, pci.device);
    if (nvml->minor && succeeds(scan, card, nvml->minor(device, &minor)))
        add_file(scan, card, scan->vendor->device_major, minor);
    if (!list_instances(scan, device, card))
        list_gpu(scan, device, card);
}

/*
 * The device filter works only if the file of every usable card is known. So a card without one is
 * marked as faulty, instead of turning the filter off for all the others.
 */
static void mark_cards_without_file(Probe *probe)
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
        list_card(&(struct scan){vendor, &nvml, arena, probe}, i);
    mark_cards_without_file(probe);
    return probe;
}
