#include "proto/model/gpu_vendor.h"

static const struct gpu_vendor vendors[] = {
    {
        .name = "NVIDIA",
        .pci_vendor_id = 0x10de,
        .probe = GPU_PROBE_NVML,
        .status_command = "nvidia-smi",
        .list_command = "nvidia-smi -L",
        .kernel_log_marker = "Xid",
        .uuid_prefixes = {"GPU-", "MIG-"},
        .sharing_server = "nvidia-cuda-mps",
        .device_pattern = "nvidia*",
        .device_major = 195,
        .control_minors = {255, 254}, /* nvidiactl and nvidia-modeset */
        .on_demand_device = {.path = "/dev/nvidia-uvm",
                             .driver_path = "/dev/nvidiactl",
                             .command = {"/usr/bin/nvidia-modprobe", "--unified-memory",
                                         "--create-nvidia-device-file=0"}},
        .visible_devices_variable = "CUDA_VISIBLE_DEVICES",
        .device_order_setting = "CUDA_DEVICE_ORDER=PCI_BUS_ID",
        .variable_prefix = "CUDA_",
    },
};

const struct gpu_vendor *gpu_vendor(void)
{
    return &vendors[0];
}
