/* The part of a machine's GPUs that a worker offers. A zeroed choice is all of them. */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct gpu_choice {
    struct arena *arena; /* which outlives it */
    const char **names;  /* UUIDs, or until the driver has answered also numbers */
    size_t count;
    bool is_resolved;
};

/* Numbers or UUIDs with commas, as in CUDA_VISIBLE_DEVICES. */
bool gpu_choice_parse(struct gpu_choice *choice, struct arena *arena, const char *list,
                      struct error *error);
/* Turns numbers into UUIDs, once: a card that fails later renumbers those after it. */
bool gpu_choice_resolve(struct gpu_choice *choice, const Probe *probe, struct error *error);
bool gpu_choice_has(const struct gpu_choice *choice, const char *uuid);
