#pragma once

#include "worker/admission.h"
#include "worker/ledger.h"
#include "worker/logs.h"
#include "worker/machine.h"
#include "worker/supervisors.h"

struct worker {
    struct member member;
    Inventory inventory;
    struct boot_id boot_id;
    uint64_t instance; /* tells this process from a copy of its state folder */
    struct admission admission;
    struct store *ledger;
    struct supervisors supervisors;
    struct logs logs;
    struct link link;
    struct attempt *attempts; /* see attempts.h */
};

/* Keeps dialling the broker and serves it, until `stop_fd` turns readable. */
void worker_run(struct worker *worker, int stop_fd, int ready_fd);
