#pragma once

#include "worker/attempt/staging.h"
#include "worker/auth/verify.h"
#include "worker/exec/attempt_store.h"
#include "worker/exec/gateway_client.h"
#include "worker/exec/logs.h"
#include "worker/exec/sandboxes.h"
#include "worker/exec/supervisor_pool.h"
#include "worker/node/cores.h"
#include "worker/node/gpus.h"
#include "worker/node/machine.h"
#include "worker/shutdown.h"

/* See health.h. */
struct health {
    struct error launch_fault, told_fault;
    int64_t launch_fault_until_us, next_disk_check_us;
    bool disk_is_full, has_news, ignores_load;
    uint32_t overload_percent;
    uint64_t told_gpus_version;
    int64_t round_trip_us, told_round_trip_us; /* to the broker */
};

struct worker {
    struct member member;
    struct path state;
    Inventory inventory;
    struct boot_id boot_id;
    const char *host, *front_ends; /* see launch_site */
    bool front_ends_are_public;
    uint64_t instance; /* tells this process from a copy of its state folder */
    struct verifier verifier;
    struct store *attempt_store;
    struct cgroups cgroups;
    struct supervisors supervisors;
    struct cores cores;
    struct gpus gpus;
    struct health health;
    struct shutdown_plan shutdown_plan;
    struct logs logs;
    struct stages stages;
    struct sandboxes sandboxes;
    struct gateway_client gateway;
    struct attempt *attempts; /* see attempts.h */
    struct connection connection;
    bool registered; /* on this connection */
    int64_t registered_us;
    int64_t contact_us; /* a steady time before which the broker cannot have last heard of it */
    int64_t broker_clock_us; /* what the broker's clock is ahead of the steady one; or 0 */
    uint32_t keep_s;         /* as the broker keeps finished jobs; 0 for ever */
    /* The loop's own. */
    int ready_fd;
    int64_t dial_us; /* when to dial again, or NEVER_US while the link is not down */
    int64_t tidy_us, pruned_until_us;
    struct error last_failure;
};

/* Picks up what an earlier worker left. All that the worker owns must be open. */
void worker_start(struct worker *worker);
/* Does all that is due. Returns the steady time by which to call it again. */
int64_t worker_step(struct worker *worker);
/* Steps whenever there is cause, until `stop_fd` turns readable or its departure is over. */
void worker_run(struct worker *worker, int stop_fd);
/* Leaves the jobs running. */
void worker_stop(struct worker *worker);
