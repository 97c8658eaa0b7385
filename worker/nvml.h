#pragma once

#include "proto/inventory.h"

/*
 * Sets the inventory's GPUs to those that NVIDIA's driver reports, in PCI bus order, and its note
 * to what went wrong. The driver is loaded in a child process, since its calls can hang for good.
 * Call this before any thread is started.
 */
void nvml_discover(struct arena *arena, Inventory *inventory);
