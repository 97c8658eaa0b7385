#include "worker/nvml.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/gpu_model.h"
#include "base/text.h"

#define LIBRARY "libnvidia-ml.so.1"
#define PATIENCE_US (30 * SECOND_US)
enum {
    TEXT_BYTES = 96,
    MIB = 1024 * 1024
};

/* The few parts of NVML's interface that are used. Every call returns 0 on success. */
struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_pci {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml {
    int (*init)(void);
    const char *(*error_string)(int status);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*pci)(void *device, struct nvml_pci *pci);
};

struct found {
    Gpu *gpu;
    uint64_t bus_place;
};

static bool load(struct nvml *nvml, struct error *error)
{
    /* The names without a suffix are older interfaces. */
    const struct {
        const char *name;
        void *slot;
    } symbols[] = {
        {"nvmlInit_v2", &nvml->init},
        {"nvmlErrorString", &nvml->error_string},
        {"nvmlDeviceGetCount_v2", &nvml->count},
        {"nvmlDeviceGetHandleByIndex_v2", &nvml->handle},
        {"nvmlDeviceGetUUID", &nvml->uuid},
        {"nvmlDeviceGetName", &nvml->name},
        {"nvmlDeviceGetMemoryInfo", &nvml->memory},
        {"nvmlDeviceGetPciInfo_v3", &nvml->pci},
    };
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return FAIL(error, "no NVIDIA driver (" LIBRARY " does not load); --gpus declares GPUs");
    for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);

        if (!address)
            return FAIL(error, "the NVIDIA driver lacks %s; upgrade it", symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof(address));
    }
    return true;
}

/* A card that gives its UUID and fails afterwards is listed as faulty. */
static int describe(const struct nvml *nvml, struct arena *arena, unsigned index, struct found *out)
{
    char uuid[TEXT_BYTES] = "", name[GPU_MODEL_MAX_BYTES] = "";
    struct nvml_memory memory;
    struct nvml_pci pci;
    void *device;
    int status = nvml->handle(index, &device);

    if (status || (status = nvml->uuid(device, uuid, sizeof(uuid) - 1)))
        return status;

    ARENA_NEW(arena, Gpu, gpu, GPU__INIT);

    status = nvml->name(device, name, sizeof(name) - 1);
    text_repair(name);
    gpu->uuid = arena_strdup(arena, uuid);
    gpu->model = arena_strdup(arena, status ? "unknown" : name);
    gpu->faulty = status != 0;
    gpu->mem_mib = nvml->memory(device, &memory) == 0 ? memory.total / MIB : 0;
    *out = (struct found){gpu, index};
    if (nvml->pci(device, &pci) == 0)
        out->bus_place |= (uint64_t)pci.domain << 32 | (uint64_t)pci.bus << 24 | pci.device << 16;
    return status;
}

static int by_bus_place(const void *a, const void *b)
{
    return COMPARE(((const struct found *)a)->bus_place, ((const struct found *)b)->bus_place);
}

static void probe(struct arena *arena, Inventory *inventory)
{
    struct error error;
    struct nvml nvml;
    unsigned count = 0;
    int status;

    if (!load(&nvml, &error)) {
        inventory->note = arena_strdup(arena, error.text);
        return;
    }
    if ((status = nvml.init()) || (status = nvml.count(&count))) {
        inventory->note =
            arena_printf(arena, "the NVIDIA driver fails: %s", nvml.error_string(status));
        return;
    }
    count = MIN(count, NODE_MOST_GPUS);

    struct found *found = ARENA_ARRAY(arena, struct found, count + 1);

    for (unsigned i = 0; i < count; i++) {
        if ((status = describe(&nvml, arena, i, &found[inventory->n_gpus])))
            inventory->note = arena_printf(arena, "GPU %u fails: %s", i, nvml.error_string(status));
        inventory->n_gpus += found[inventory->n_gpus].gpu != NULL;
    }
    qsort(found, inventory->n_gpus, sizeof(*found), by_bus_place);
    inventory->gpus = ARENA_ARRAY(arena, Gpu *, count);
    for (size_t i = 0; i < inventory->n_gpus; i++)
        (inventory->gpus[i] = found[i].gpu)->index = (uint32_t)i;
}

static _Noreturn void probe_and_exit(int fd)
{
    Inventory inventory = INVENTORY__INIT;
    struct arena arena = {0};

    probe(&arena, &inventory);

    blob packed = codec_pack(&arena, &inventory);

    _exit(write_all(fd, packed.data, packed.len) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool read_in_time(int fd, struct buffer *out)
{
    int64_t deadline_us = clock_steady_us() + PATIENCE_US;
    struct pollfd item = {fd, POLLIN};
    char chunk[4096];
    ssize_t got = -1;

    while (poll(&item, 1, clock_timeout_ms(deadline_us)) > 0 &&
           (got = read(fd, chunk, sizeof(chunk))) > 0)
        buffer_add(out, chunk, (size_t)got);
    return got == 0;
}

void nvml_discover(struct arena *arena, Inventory *inventory)
{
    const Inventory *found = NULL;
    struct buffer packed = {0};
    int ends[2], status;

    inventory->note = "the NVIDIA driver hangs or crashes; check it with nvidia-smi";
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;

    pid_t child = fork();

    if (child == 0)
        probe_and_exit(ends[1]);
    close(ends[1]);
    if (child > 0 && !read_in_time(ends[0], &packed))
        kill(child, SIGKILL);
    else if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        found = codec_unpack(arena, &inventory__descriptor, blob_of(packed.data, packed.len));
    close(ends[0]);
    buffer_free(&packed);
    if (found) {
        inventory->gpus = found->gpus;
        inventory->n_gpus = found->n_gpus;
        inventory->note = found->note;
    }
}
