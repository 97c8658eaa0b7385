#include "worker/libexec/probe/nvml_library.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libnvidia-ml.so.1"

enum nvml_loading nvml_load(struct nvml *nvml, struct error *error)
{
    /* A suffix such as _v2 is the version of the call; the plain name is an older interface. */
    const struct {
        const char *name;
        void *target;
        bool optional;
    } symbols[] = {
        {"nvmlInit_v2", &nvml->init},
        {"nvmlErrorString", &nvml->error_string},
        {"nvmlDeviceGetCount_v2", &nvml->count},
        {"nvmlDeviceGetHandleByIndex_v2", &nvml->handle},
        {"nvmlDeviceGetUUID", &nvml->uuid},
        {"nvmlDeviceGetName", &nvml->name},
        {"nvmlDeviceGetMemoryInfo", &nvml->memory},
        {"nvmlDeviceGetPciInfo_v3", &nvml->pci},
        {"nvmlDeviceGetMemoryInfo_v2", &nvml->memory_v2, true},
        {"nvmlDeviceGetMinorNumber", &nvml->minor, true},
        {"nvmlDeviceGetUtilizationRates", &nvml->utilization, true},
        {"nvmlDeviceGetComputeRunningProcesses_v2", &nvml->computing, true},
        {"nvmlDeviceGetGraphicsRunningProcesses_v2", &nvml->drawing, true},
        {"nvmlDeviceGetMPSComputeRunningProcesses_v2", &nvml->mps_clients, true},
        {"nvmlDeviceGetNumaNodeId", &nvml->numa_node, true},
        {"nvmlDeviceGetMigMode", &nvml->mig_mode, true},
        {"nvmlDeviceGetMaxMigDeviceCount", &nvml->mig_count, true},
        {"nvmlDeviceGetMigDeviceHandleByIndex", &nvml->mig_handle, true},
        {"nvmlDeviceGetGpuInstanceId", &nvml->gpu_instance, true},
        {"nvmlDeviceGetComputeInstanceId", &nvml->compute_instance, true},
    };
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library) {
        error_set(error, "no NVIDIA driver (" LIBRARY " does not load); --gpus declares GPUs");
        return NVML_ABSENT;
    }
    for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);

        if (!address && !symbols[i].optional) {
            error_set(error, "the NVIDIA driver lacks %s; upgrade it", symbols[i].name);
            return NVML_UNUSABLE;
        }
        memcpy(symbols[i].target, &address, sizeof(address));
    }
    return NVML_LOADED;
}
