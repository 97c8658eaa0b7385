/* Parses requests for GPUs: [MODEL:]N, and Slurm's lists of generic resources (--gres). */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct gpu_request {
    bool is_given; /* an option gave a count, even if that was 0 */
    uint32_t count;
    const char *model; /* empty for any model */
};

/* Parses [MODEL:]N. */
bool gpu_request_parse(struct arena *arena, const char *text, struct gpu_request *gpus,
                       struct error *error);
/* Parses a value of --gres. It accepts items for disk space, and ignores them. */
bool gres_parse(struct arena *arena, const char *text, struct gpu_request *gpus,
                uint64_t *gpu_mem_mib, struct error *error);
/* Returns a value of --gres with its `gpu` items removed. */
const char *gres_without_gpus(struct arena *arena, const char *text);
/* Whether a value of --gres asks for disk space. */
bool gres_names_disk(const char *text);
