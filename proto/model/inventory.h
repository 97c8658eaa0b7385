/* What a node offers. */
#pragma once

#include "base/error.h"
#include "proto/job.pb-c.h"
#include "proto/model/codec.h"

enum {
    NODE_MOST_GPUS = 1024,
    NODE_MOST_CPUS = 1000000,
    NODE_MOST_CACHED = 512, /* samples that it reports */
    NODE_MOST_OVERLOAD_PERCENT = 300,
    GPU_MOST_FOREIGN = 8, /* that are named */
    UUID_MOST_BYTES = 96,
    NOTE_MOST_BYTES = 1024
};

/* The values of --gpus, --cpus and --mem; NULL where one is left to discovery. */
struct declaration {
    const char *gpus, *cpus, *mem;
};

bool inventory_validate(const Inventory *inventory, struct error *error);
bool condition_validate(const Condition *condition, struct error *error);
/* Fills in what is declared, and leaves the rest zero. The GPUs get no UUIDs. */
bool inventory_declare(struct arena *arena, const struct declaration *declared,
                       Inventory *inventory, struct error *error);
