/*
 * The GPUs as the driver last showed them. It is asked in rounds: at every heartbeat, before a job
 * starts on one, and after a job has failed on one. Declared GPUs are never asked about.
 */
#pragma once

#include "worker/node/foreign_use.h"
#include "worker/node/gpu_choice.h"
#include "worker/node/probe_client.h"

#define GPU_VANISHED_FAULT "it has vanished from the driver"

struct gpu {
    const ProbedGpu *probed; /* one that has vanished stays, with a fault */
    GpuCondition *condition;
    uint32_t ordinal;       /* among those that work, as CUDA counts */
    int64_t job_mib;        /* negative if unknown */
    uint64_t vacated_round; /* the last that was asked before a job left it */
};

struct gpus {
    struct probe_client probe_client;
    struct gpu_choice choice;
    bool uses_driver;
    bool is_drained;       /* The node is, as the broker last said. */
    bool driver_is_closed; /* No probe has the driver open, so the samples are out of date. */
    struct arena arena;    /* of the list, and of the inventory's */
    struct gpu *list;
    size_t count;
    bool needs_uuids; /* MIG instances or a faulty card make CUDA's numbers uncertain. */
    struct error driver_fault;
    uint64_t version; /* changes with the inventory */
    uint64_t rounds_asked, rounds_answered, round_wanted;
    bool wants_fresh_probe;
    int64_t asked_us;
};

typedef struct gpu_owner gpu_owner_lookup(void *context, const char *uuid);

void gpus_free(struct gpus *gpus);
/* NULL for one that is declared, or unknown. */
const struct gpu *gpus_find(const struct gpus *gpus, const char *uuid);
/* A job has left this one, and an answer that is under way may still show it there. */
void gpus_note_vacated(struct gpus *gpus, const char *uuid);
/* Returns the round that will show them as they are from now on. */
uint64_t gpus_request_round(struct gpus *gpus, bool afresh);
/*
 * Ends the probe until the next gpus_ask, since an open driver blocks a reset or a change of MIG.
 * Returns false, and does nothing, while an answer is awaited.
 */
bool gpus_close_driver(struct gpus *gpus);
/* Asks the driver if that is due. Returns when to call this and gpus_receive again. */
int64_t gpus_ask(struct gpus *gpus, int64_t interval_us);
/*
 * Takes the answer, if it has come, into the list and the inventory. Returns whether it has;
 * `*matters` is set if it changes what the node can take.
 */
bool gpus_receive(struct gpus *gpus, Inventory *inventory, gpu_owner_lookup *gpu_owners,
                  void *context, bool *matters);
/* Whether every one that works can be told from the others by its files. */
bool gpus_have_files(const struct gpus *gpus);
