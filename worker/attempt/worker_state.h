/*
 * Everything that a running worker owns. Only this folder and the worker's loop see all of it; the
 * folders below take just the struct that they define.
 */
#pragma once

#include "worker/attempt/health.h"
#include "worker/attempt/sandboxes.h"
#include "worker/attempt/staging.h"
#include "worker/auth/verify.h"
#include "worker/exec/attempt_store.h"
#include "worker/exec/gateway_client.h"
#include "worker/exec/logs.h"
#include "worker/exec/supervisor_pool.h"
#include "worker/node/cores.h"
#include "worker/node/gpus.h"
#include "worker/node/machine.h"

struct worker {
    struct member member; /* its keys and certificates */
    struct path state;    /* the folder that --state names */
    uint64_t instance;    /* random, to tell this process from one on a copy of its state folder */

    /* The machine. */
    Inventory inventory;
    struct boot_id boot_id;
    const char *host;           /* see machine_host */
    const char *front_ends;     /* the folder of srun and the other Slurm commands, or NULL */
    bool front_ends_are_public; /* Accounts other than the worker's can run them. */
    struct cgroups cgroups;
    struct cores cores;
    struct gpus gpus;
    struct health health;
    bool is_leaving; /* It takes no more jobs, because it will soon leave the grid for good. */
    bool is_changing_grid; /* Its site has moved; see worker/follow.h. */

    /* The jobs. */
    struct attempt *attempts; /* a list, oldest first; see table.h */
    struct verifier verifier;
    struct store *attempt_store;
    struct staging staging;
    struct sandboxes sandboxes;
    struct supervisors supervisors;
    struct logs logs;
    struct gateway_client gateway;

    /* The broker. All times are by the steady clock. */
    struct connection connection;
    bool registered; /* The broker has accepted this connection's registration. */
    int64_t registration_sent_us;
    /* When the last message that the broker has answered was sent. Leases run from this time. */
    int64_t contact_us;
    int64_t broker_clock_offset_us; /* the broker's clock minus the steady clock; 0 if unknown */
    uint32_t keep_s;                /* how long the broker keeps finished jobs; 0 is for ever */
    struct hash last_ending_list;   /* see EndingList.previous */

    /* Only loop.c and follow.c use the rest. */
    int ready_fd;            /* see daemon_report_ready */
    int64_t dial_us;         /* when to dial again; NEVER_US unless the connection is down */
    int64_t housekeeping_us; /* when housekeeping is next due */
    int64_t pruned_until_us; /* the last result of attempt_store_prune, by the wall clock */
    struct error logged_connection_failure;
};

static inline const char *worker_node_name(const struct worker *worker)
{
    return worker->member.identity.holder->name;
}
