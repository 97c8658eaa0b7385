/*
 * Declares the few parts of NVML, NVIDIA's management library, that the probe uses. NVML's own
 * header is not free software.
 */
#pragma once

#include "base/error.h"

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_INSUFFICIENT_POWER = 8,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_IRQ_ISSUE = 11,
    NVML_FUNCTION_NOT_FOUND = 13,
    NVML_CORRUPTED_INFOROM = 14,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_NO_DATA = 21,
    NVML_ARGUMENT_VERSION_MISMATCH = 25,
    NVML_DEPRECATED = 26,
    NVML_GPU_NOT_FOUND = 28,
    NVML_UNKNOWN = 999,
    NVML_TEXT_BYTES = 96
};

struct nvml_memory {
    unsigned long long total, free, used;
};

/* In this version, `used` leaves out what the driver reserves for itself. */
struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
#define NVML_MEMORY_V2 ((unsigned)sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_pci {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml_utilization {
    unsigned gpu, memory;
};

/* This is the record of the _v2 calls. Some drivers' _v3 calls write larger records. */
struct nvml_process {
    unsigned pid;
    unsigned long long used; /* in bytes; all bits set if unknown */
    unsigned gpu_instance, compute_instance;
};

typedef int nvml_list_processes(void *device, unsigned *count, struct nvml_process *processes);

struct nvml {
    int (*init)(void);
    const char *(*error_string)(int status);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*pci)(void *device, struct nvml_pci *pci);
    /* The rest are NULL if the driver lacks them. */
    int (*memory_v2)(void *device, struct nvml_memory_v2 *memory);
    int (*minor)(void *device, unsigned *minor);
    int (*utilization)(void *device, struct nvml_utilization *rates);
    nvml_list_processes *computing, *mps_clients, *drawing;
    int (*numa_node)(void *device, unsigned *node);
    int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
    int (*mig_count)(void *device, unsigned *count);
    int (*mig_handle)(void *device, unsigned index, void **instance);
    int (*gpu_instance)(void *instance, unsigned *id);
    int (*compute_instance)(void *instance, unsigned *id);
};

enum nvml_loading {
    NVML_LOADED,
    NVML_ABSENT,
    NVML_UNUSABLE
};

/* Loads the library with dlopen, so that one program serves machines with and without it. */
enum nvml_loading nvml_load(struct nvml *nvml, struct error *error);
