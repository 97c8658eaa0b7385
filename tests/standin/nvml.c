/*
 * A stand-in for libnvidia-ml.so.1. It reads the file that STANDIN_DRIVER names whenever the cards
 * are counted; tests/system/driver.py writes that. Its lines are
 *
 *     fault mismatch|crash|hang
 *     card|instance UUID MIB BUS MINOR USED_MIB PERCENT sound|lost|failing NAME
 *     computes|draws PID MIB
 *
 * An instance belongs to the card above it, and a process to the device above it. A negative
 * number is not supported. A lost card gives nothing, and a failing one only its UUID.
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

struct process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

static struct device {
    char uuid[96], name[96], state[16];
    long mib, bus, minor, used_mib, percent;
    bool is_instance;
    struct process processes[2][MOST];
    unsigned process_counts[2];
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

static void add_process(char *rest, bool draws)
{
    struct device *device = &devices[device_count - 1];
    struct process *process = &device->processes[draws][device->process_counts[draws]++];

    process->pid = (unsigned)next_number(&rest);

    long mib = next_number(&rest);

    process->used = mib < 0 ? -1ULL : (unsigned long long)mib << 20;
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
        else
            add_process(rest, strcmp(kind, "draws") == 0);
    }
    if (file)
        fclose(file);
    if (strcmp(fault, "crash") == 0)
        kill(getpid(), SIGKILL);
    while (strcmp(fault, "hang") == 0)
        pause();
}

static int status_of(const struct device *device, long value)
{
    return strcmp(device->state, "sound") != 0 ? GPU_IS_LOST : value < 0 ? NOT_SUPPORTED : OK;
}

/* As with the real one, a process that started before an upgrade does not notice it. */
CALL(nvmlInit_v2, void)
{
    read_state();
    return *fault ? VERSION_MISMATCH : OK;
}

const char *nvmlErrorString(int status);
const char *nvmlErrorString(int status)
{
    return status == GPU_IS_LOST ? "GPU is lost" : "Driver/library version mismatch";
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
    return strcmp((*device)->state, "lost") == 0 ? GPU_IS_LOST : OK;
}

CALL(nvmlDeviceGetUUID, const struct device *device, char *text, unsigned size)
{
    snprintf(text, size, "%s", device->uuid);
    return OK;
}

CALL(nvmlDeviceGetName, const struct device *device, char *text, unsigned size)
{
    snprintf(text, size, "%s", device->name);
    return status_of(device, 0);
}

CALL(nvmlDeviceGetMemoryInfo, const struct device *device, unsigned long long total_free_used[3])
{
    total_free_used[0] = (unsigned long long)device->mib << 20;
    total_free_used[2] = (unsigned long long)device->used_mib << 20;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return status_of(device, device->mib);
}

CALL(nvmlDeviceGetPciInfo_v3, const struct device *device, unsigned info[17])
{
    enum {
        BUS_WORD = 5
    };

    memset(info, 0, 17 * sizeof(*info));
    info[BUS_WORD] = (unsigned)device->bus;
    return OK;
}

CALL(nvmlDeviceGetMinorNumber, const struct device *device, unsigned *minor)
{
    *minor = (unsigned)device->minor;
    return status_of(device, device->minor);
}

CALL(nvmlDeviceGetUtilizationRates, const struct device *device, unsigned gpu_and_memory[2])
{
    gpu_and_memory[0] = gpu_and_memory[1] = (unsigned)device->percent;
    return status_of(device, device->percent);
}

static int list(const struct device *device, bool draws, unsigned *count, struct process *out)
{
    *count = device->process_counts[draws];
    memcpy(out, device->processes[draws], *count * sizeof(*out));
    return status_of(device, 0);
}

CALL(nvmlDeviceGetComputeRunningProcesses_v2, const struct device *device, unsigned *count,
     struct process *out)
{
    return list(device, false, count, out);
}

CALL(nvmlDeviceGetGraphicsRunningProcesses_v2, const struct device *device, unsigned *count,
     struct process *out)
{
    return list(device, true, count, out);
}

CALL(nvmlDeviceGetMigMode, const struct device *device, unsigned *current, unsigned *pending)
{
    *current = *pending = device[1].is_instance;
    return *current ? OK : NOT_SUPPORTED;
}

CALL(nvmlDeviceGetMaxMigDeviceCount, const struct device *device, unsigned *count)
{
    *count = 7;
    return status_of(device, 0);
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
