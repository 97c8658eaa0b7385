/* Checks on what a node reports, and parsing of the hardware that an operator declares for it. */
#pragma once

#include "base/error.h"
#include "proto/job.pb-c.h"
#include "proto/model/codec.h"

enum {
    NODE_MOST_GPUS = 1024,
    NODE_MOST_CPUS = 1000000,
    NODE_MOST_CACHED = 512, /* chunk samples in a Condition */
    NODE_MOST_OVERLOAD_PERCENT = 300,
    GPU_MOST_FOREIGN = 8, /* foreign processes listed for one GPU */
    UUID_MOST_BYTES = 96,
    NOTE_MOST_BYTES = 1024
};

/* The values of a worker's --gpus, --cpus and --mem. NULL leaves a value to be discovered. */
struct declaration {
    const char *gpus, *cpus, *mem;
};

bool inventory_validate(const Inventory *inventory, struct error *error);
bool condition_validate(const Condition *condition, struct error *error);
/* Fills in what is declared, and leaves the rest zero. The GPUs get no UUIDs. */
bool inventory_declare(struct arena *arena, const struct declaration *declared,
                       Inventory *inventory, struct error *error);
