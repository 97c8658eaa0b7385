/*
 * This folder finds out what the machine has and what condition it is in. This header covers its
 * cores, memory and names; gpus.h tracks the GPUs through gpool-probe, and cores.h pins jobs to
 * cores. Nothing here knows of jobs or of the broker, so `gpool doctor` can use it too.
 *
 * This folder may use base, proto, store and worker/{ipc,cgroup,sandbox}.
 */
#pragma once

#include "proto/model/inventory.h"
#include "worker/cgroup/subtree.h"

/* The kernel's random id of this boot, by which a worker notices a reboot. */
struct boot_id {
    char text[40];
};

/* Fills in the number of cores and the memory, unless they were declared. */
void machine_discover(const struct declaration *declared, Inventory *inventory);
/*
 * Lowers what machine_discover found to the limits of the worker's cgroups, and keeps some memory
 * back for the system.
 */
void machine_apply_limits(const struct cgroups *cgroups, Inventory *inventory);
/* Gives each declared GPU a UUID that is unique to this worker and the same at every start. */
void machine_name_declared_gpus(struct arena *arena, const uint8_t *worker_key,
                                Inventory *inventory);
/* Returns the default node name: the host name up to its first dot, or else "node". */
char *machine_name(struct arena *arena);
/* Returns a name of this machine that resolves on it, at which the ranks of a job can meet. */
const char *machine_host(struct arena *arena);
struct boot_id machine_boot_id(void);
