/*
 * A stand-in for libnvidia-ml.so.1. It reads the file that STANDIN_DRIVER names whenever the cards
 * are counted; tests/system/driver.py writes that. Its lines are
 *
 *     fault mismatch|crash|hang
 *     card|instance UUID MIB BUS MINOR USED_MIB PERCENT sound|lost|failing NAME
 *     computes|draws|mps PID MIB
 *     error CALL STATUS
 *     numa NODE
 *
 * An instance belongs to the card above it, and the other lines to the device above them. A
 * negative number makes its query return "not supported". Every query of a lost card fails, and a
 * failing card gives only its UUID. `error` makes the functions whose names contain CALL return
 * STATUS; "all" stands for every function that fails for a failing card.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OK = 0,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 18,
    MOST = 32
};

enum list {
    COMPUTES,
    DRAWS,
    MPS,
    LIST_COUNT
};

struct process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

static struct device {
    char uuid[96], name[96], state[16], failing_call[32];
    long mib, bus, minor, used_mib, percent, error, numa_node;
    bool is_instance;
    struct process processes[LIST_COUNT][MOST];
    unsigned process_counts[LIST_COUNT];
} devices[MOST + 1], *cards[MOST];
static unsigned device_count, card_count;
static char fault[16];

#define CALL(name, ...)                                                                            \
    int name(__VA_ARGS__);                                                                         \
    int name(__VA_ARGS__)

static long next_number(char **rest)
{
    return strtol(strsep(rest, " "), NULL, 10);
}

static void add_device(char *rest, bool is_instance)
{
    struct device *device = &devices[device_count++];

    device->is_instance = is_instance;
    device->numa_node = -1;
    snprintf(device->uuid, sizeof(device->uuid), "%s", strsep(&rest, " "));
    device->mib = next_number(&rest);
    device->bus = next_number(&rest);
    device->minor = next_number(&rest);
    device->used_mib = next_number(&rest);
    device->percent = next_number(&rest);
    snprintf(device->state, sizeof(device->state), "%s", strsep(&rest, " "));
    snprintf(device->name, sizeof(device->name), "%s", rest);
    if (!is_instance)
        cards[card_count++] = device;
}

static void add_process(char *rest, enum list list)
{
    struct device *device = &devices[device_count - 1];
    struct process *process = &device->processes[list][device->process_counts[list]++];

    process->pid = (unsigned)next_number(&rest);

    long mib = next_number(&rest);

    process->used = mib < 0 ? -1ULL : (unsigned long long)mib << 20;
}

static void add_error(char *rest)
{
    struct device *device = &devices[device_count - 1];

    snprintf(device->failing_call, sizeof(device->failing_call), "%s", strsep(&rest, " "));
    device->error = next_number(&rest);
}

static void read_state(void)
{
    const char *path = getenv("STANDIN_DRIVER");
    FILE *file = path ? fopen(path, "re") : NULL;
    char line[512];

    memset(devices, 0, sizeof(devices));
    device_count = card_count = 0;
    *fault = '\0';
    while (file && fgets(line, sizeof(line), file)) {
        char *rest = strtok(line, "\n");
        const char *kind = strsep(&rest, " ");

        if (strcmp(kind, "fault") == 0)
            snprintf(fault, sizeof(fault), "%s", rest);
        else if (strcmp(kind, "card") == 0 || strcmp(kind, "instance") == 0)
            add_device(rest, strcmp(kind, "instance") == 0);
        else if (strcmp(kind, "error") == 0)
            add_error(rest);
        else if (strcmp(kind, "numa") == 0)
            devices[device_count - 1].numa_node = next_number(&rest);
        else
            add_process(rest, strcmp(kind, "draws") == 0 ? DRAWS
                              : strcmp(kind, "mps") == 0 ? MPS
                                                         : COMPUTES);
    }
    if (file)
        fclose(file);
    if (strcmp(fault, "crash") == 0)
        kill(getpid(), SIGKILL);
    while (strcmp(fault, "hang") == 0)
        pause();
}

static int error_of(const struct device *device, const char *call)
{
    return strstr(call, device->failing_call) ? (int)device->error : OK;
}

static int status_of(const struct device *device, const char *call, long value)
{
    if (error_of(device, call) || strcmp(device->failing_call, "all") == 0)
        return (int)device->error;
    return strcmp(device->state, "sound") != 0 ? GPU_IS_LOST : value < 0 ? NOT_SUPPORTED : OK;
}

/* As with the real library, a process that started before an upgrade does not notice it. */
CALL(nvmlInit_v2, void)
{
    read_state();
    return *fault ? VERSION_MISMATCH : OK;
}

const char *nvmlErrorString(int status);
const char *nvmlErrorString(int status)
{
    return status == GPU_IS_LOST        ? "GPU is lost"
           : status == VERSION_MISMATCH ? "Driver/library version mismatch"
                                        : "Unknown Error";
}

CALL(nvmlDeviceGetCount_v2, unsigned *count)
{
    read_state();
    *count = card_count;
    return OK;
}

CALL(nvmlDeviceGetHandleByIndex_v2, unsigned index, struct device **device)
{
    *device = cards[index];
    return strcmp((*device)->state, "lost") == 0 ? GPU_IS_LOST : error_of(*device, __func__);
}

CALL(nvmlDeviceGetUUID, const struct device *device, char *text, unsigned size)
{
    snprintf(text, size, "%s", device->uuid);
    return error_of(device, __func__);
}

CALL(nvmlDeviceGetName, const struct device *device, char *text, unsigned size)
{
    snprintf(text, size, "%s", device->name);
    return status_of(device, __func__, 0);
}

CALL(nvmlDeviceGetMemoryInfo, const struct device *device, unsigned long long total_free_used[3])
{
    total_free_used[0] = (unsigned long long)device->mib << 20;
    total_free_used[2] = (unsigned long long)device->used_mib << 20;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return status_of(device, __func__, device->mib);
}

CALL(nvmlDeviceGetPciInfo_v3, const struct device *device, unsigned info[17])
{
    enum {
        BUS_WORD = 5
    };

    memset(info, 0, 17 * sizeof(*info));
    info[BUS_WORD] = (unsigned)device->bus;
    return error_of(device, __func__);
}

CALL(nvmlDeviceGetMinorNumber, const struct device *device, unsigned *minor)
{
    *minor = (unsigned)device->minor;
    return status_of(device, __func__, device->minor);
}

CALL(nvmlDeviceGetUtilizationRates, const struct device *device, unsigned gpu_and_memory[2])
{
    gpu_and_memory[0] = gpu_and_memory[1] = (unsigned)device->percent;
    return status_of(device, __func__, device->percent);
}

static int list(const struct device *device, enum list list, unsigned *count, struct process *out)
{
    *count = device->process_counts[list];
    memcpy(out, device->processes[list], *count * sizeof(*out));
    return status_of(device, "RunningProcesses", 0);
}

CALL(nvmlDeviceGetComputeRunningProcesses_v2, const struct device *device, unsigned *count,
     struct process *out)
{
    return list(device, COMPUTES, count, out);
}

CALL(nvmlDeviceGetGraphicsRunningProcesses_v2, const struct device *device, unsigned *count,
     struct process *out)
{
    return list(device, DRAWS, count, out);
}

CALL(nvmlDeviceGetMPSComputeRunningProcesses_v2, const struct device *device, unsigned *count,
     struct process *out)
{
    return list(device, MPS, count, out);
}

CALL(nvmlDeviceGetNumaNodeId, const struct device *device, unsigned *node)
{
    *node = (unsigned)device->numa_node;
    return status_of(device, __func__, device->numa_node);
}

CALL(nvmlDeviceGetMigMode, const struct device *device, unsigned *current, unsigned *pending)
{
    *current = *pending = device[1].is_instance;
    return error_of(device, __func__) ? error_of(device, __func__) : *current ? OK : NOT_SUPPORTED;
}

CALL(nvmlDeviceGetMaxMigDeviceCount, const struct device *device, unsigned *count)
{
    *count = 7;
    return status_of(device, __func__, 0);
}

CALL(nvmlDeviceGetMigDeviceHandleByIndex, struct device *device, unsigned index,
     struct device **instance)
{
    for (unsigned i = 0; i <= index; i++)
        if (!device[1 + i].is_instance)
            return NOT_FOUND;
    *instance = &device[1 + index];
    return OK;
}
