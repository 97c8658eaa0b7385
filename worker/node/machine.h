/* What this machine has. */
#pragma once

#include "proto/model/inventory.h"
#include "worker/cgroup/subtree.h"

struct boot_id {
    char text[40];
};

/* Adds the cores and memory that were not declared. */
void machine_discover(const struct declaration *declared, Inventory *inventory);
/* Cuts those down to what its cgroups allow, and keeps some memory for everything but jobs. */
void machine_apply_limits(const struct cgroups *cgroups, Inventory *inventory);
/* Gives declared GPUs UUIDs that are this worker's own, and the same at every start. */
void machine_name_declared_gpus(struct arena *arena, const uint8_t *worker_key,
                                Inventory *inventory);
/* The host name up to its first dot, fit to name a node. */
char *machine_name(struct arena *arena);
/* A name of this machine that resolves on it, for the ranks of a job to meet at. */
const char *machine_host(struct arena *arena);
struct boot_id machine_boot_id(void);
