/*
 * gpool-probe asks the GPU driver and the kernel about the hardware on a worker's behalf. It is a
 * process of its own so that a driver which hangs or crashes cannot take the worker with it.
 * worker/ipc/probe.h describes how the two talk.
 *
 * This folder may use base, proto, worker/ipc, worker/cgroup and worker/sandbox.
 */
#pragma once

#include "proto/model/codec.h"
#include "proto/model/gpu_vendor.h"
#include "proto/probe.pb-c.h"

/* Formats a PCI address so that addresses sort as text in bus order. */
char *pci_bus_id(struct arena *arena, unsigned domain, unsigned bus, unsigned device);
/* Returns whether the bus has a GPU of this vendor, even if no driver is loaded for it. */
bool pci_has_card(const struct gpu_vendor *vendor);

/* Lists the cores that this process may use, and the ones that are near each GPU. */
Topology *topology_read(struct arena *arena);

/*
 * Lists a vendor's GPUs and what is using them. The first call loads the vendor's library, and any
 * call may hang for ever. There is one such function for each value of `enum gpu_probe`.
 */
typedef Probe *gpu_probe_function(struct arena *arena, const struct gpu_vendor *vendor);
gpu_probe_function nvml_probe;
