/*
 * Names and sizes of GPU models. Names match by whole words, ignoring case and brand words such as
 * "NVIDIA" and "GeForce".
 */
#pragma once

#include "base/alloc.h"

enum {
    GPU_MODEL_MAX_BYTES = 96
};

/* A model's canonical name: "NVIDIA GeForce RTX 4090" and "rtx4090" both give "rtx 4090". */
struct gpu_model {
    char words[2 * GPU_MODEL_MAX_BYTES];
};

struct gpu_model gpu_model_of(const char *name);
/* `wanted` may list alternatives with commas; the empty string matches every model. */
bool gpu_model_matches(const char *wanted, const char *name);
/* Returns how many of its card's seven slices a MIG instance has, or 0 for a whole card. */
uint32_t gpu_model_mig_slices(const char *name);
/* Rounds a GPU's memory up to a whole GiB, since cards report a little under their nominal size. */
uint64_t gpu_nominal_mib(uint64_t reported_mib);
/*
 * Returns the size under which a GPU of this model and nominal size is sold, which users ask for.
 */
uint64_t gpu_advertised_mib(const char *name, uint64_t nominal_mib);
