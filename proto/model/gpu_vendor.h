/*
 * What gpool must know about a maker of GPUs: how to probe its cards, which device files they have,
 * and which variables show them to a job.
 *
 * The worker, its helper programs and srun all read this table. To add a vendor, add an entry in
 * gpu_vendor.c and a probe function in worker/libexec/probe, and have gpu_vendor() choose the entry
 * that fits the node.
 */
#pragma once

#include <stdint.h>

/* The library through which gpool-probe asks a vendor's driver. */
enum gpu_probe {
    GPU_PROBE_NVML,
    GPU_PROBE_COUNT
};

struct gpu_vendor {
    const char *name; /* for messages, as in "the NVIDIA driver" */
    uint16_t pci_vendor_id;
    enum gpu_probe probe;
    const char *status_command, *list_command; /* what messages tell an operator to run */
    const char *kernel_log_marker;             /* marks the driver's errors in the kernel's log */
    const char *uuid_prefixes[2];              /* of a whole card, and of an instance within one */
    /* The process that lets several programs share a card, named as in /proc/PID/comm. */
    const char *sharing_server;

    const char *device_pattern; /* a glob that matches the vendor's files in /dev */
    uint32_t device_major;      /* of each card's file, and of the control files */
    uint32_t control_minors[2]; /* of the control files, which every job must be able to open */
    /*
     * A device file that the vendor's runtime creates at its first use, with a setuid program.
     * That cannot work inside a sandbox, so `command` must be run before one is made.
     */
    struct {
        const char *path;
        const char *driver_path; /* exists if the driver is loaded */
        const char *command[4];  /* ends with NULL */
    } on_demand_device;

    const char *visible_devices_variable; /* lists the GPUs that a process may use */
    const char *device_order_setting;     /* NAME=VALUE that numbers the GPUs in PCI bus order */
    const char *variable_prefix;          /* of all the variables that the runtime reads */
};

/* Returns the vendor whose GPUs this node offers. The table has one entry, so none is detected. */
const struct gpu_vendor *gpu_vendor(void);
