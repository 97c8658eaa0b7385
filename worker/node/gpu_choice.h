/* The GPUs that a worker offers, as chosen with --only-gpus. A zeroed choice is all of them. */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct gpu_choice {
    struct arena *arena; /* must outlive the choice */
    const char **names;  /* UUIDs; before gpu_choice_resolve, also numbers */
    size_t count;
    bool is_resolved;
};

/* Parses a list of GPU numbers or UUIDs, separated by commas. */
bool gpu_choice_parse(struct gpu_choice *choice, struct arena *arena, const char *list,
                      struct error *error);
/*
 * Replaces the numbers with UUIDs. Only the first call does so, because a card that fails later
 * would change the numbers of the cards after it.
 */
bool gpu_choice_resolve(struct gpu_choice *choice, const Probe *probe, struct error *error);
bool gpu_choice_has(const struct gpu_choice *choice, const char *uuid);
