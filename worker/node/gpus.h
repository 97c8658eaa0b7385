/*
 * The node's GPUs, as the driver last showed them.
 *
 * The driver is asked in numbered rounds, each of which is one question to gpool-probe and its
 * answer. There is a round at every heartbeat, before a job starts on a GPU, and after a job has
 * failed on one. GPUs that were declared with --gpus are not in this list.
 */
#pragma once

#include "worker/node/foreign_use.h"
#include "worker/node/gpu_choice.h"
#include "worker/node/probe_client.h"

#define GPU_VANISHED_FAULT "it has vanished from the driver"

struct gpu {
    const ProbedGpu *probed; /* A GPU that has vanished stays listed, with a fault. */
    GpuCondition *condition;
    uint32_t ordinal;       /* its number among the GPUs that work, as a job sees it */
    int64_t job_mib;        /* the memory that its job uses; negative if unknown */
    uint64_t vacated_round; /* the last round that was asked before a job left it */
};

struct gpus {
    struct probe_client probe_client;
    struct gpu_choice choice;
    bool uses_driver;      /* False if the GPUs are declared, or the machine has no driver. */
    bool is_drained;       /* The broker last said that the node is drained. */
    bool driver_is_closed; /* No probe has the driver open, so the samples are out of date. */
    struct arena arena;    /* holds the list, and the inventory's GPUs */
    struct gpu *list;
    size_t count;
    bool needs_uuids; /* MIG instances or a faulty card make the ordinals ambiguous. */
    struct error driver_fault;
    uint64_t version; /* rises whenever the inventory changes */
    uint64_t rounds_asked, rounds_answered, round_requested;
    bool wants_new_probe;
    int64_t asked_us;
};

/* Tells which job has a GPU. Only the caller knows the jobs. */
typedef struct gpu_owner gpu_owner_lookup(void *context, const char *uuid);

void gpus_free(struct gpus *gpus);
/* Returns NULL for a GPU that is declared or unknown. */
const struct gpu *gpus_find(const struct gpus *gpus, const char *uuid);
/* Call this when a job leaves a GPU, since an answer that is under way may still show the job. */
void gpus_note_vacated(struct gpus *gpus, const char *uuid);
/*
 * Has a new round asked as soon as possible, and returns its number. Once `rounds_answered` has
 * reached that number, the list is more recent than this call.
 */
uint64_t gpus_request_round(struct gpus *gpus, bool in_new_probe);
/*
 * Ends the probe until the next gpus_ask, since an open driver blocks a GPU reset or a change of
 * MIG instances. Returns false, and does nothing, while a round is pending.
 */
bool gpus_close_driver(struct gpus *gpus);
/* Asks the driver if a round is due. Returns when to call this and gpus_receive again. */
int64_t gpus_ask(struct gpus *gpus, int64_t interval_us);
/*
 * Updates the list and the inventory from the driver's answer, and returns whether one has come. It
 * sets `*affects_scheduling` if the answer changes which jobs the node can take.
 */
bool gpus_receive(struct gpus *gpus, Inventory *inventory, gpu_owner_lookup *find_owner,
                  void *context, bool *affects_scheduling);
/* Returns whether the device files of every working GPU are known, as the device filter needs. */
bool gpus_have_files(const struct gpus *gpus);
