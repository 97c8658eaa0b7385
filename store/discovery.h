/*
 * The grid's devices, indexed by type (kind, model, memory) and by site and node.
 * A query reads one entry of each type to judge it, and then only the types that match.
 */
#pragma once

#include "proto/job.pb-c.h"
#include "store/broker_tables.h"

/* Writes only the entries that differ from what the node reported before. */
void discovery_update(struct store *store, const char *site, uint32_t node_id,
                      const Inventory *inventory);
/* NULL if the node has never reported. */
Inventory *discovery_inventory(struct store *store, struct arena *arena, const char *site,
                               uint32_t node_id);

typedef void gpu_type_visitor(void *context, const char *model_words, uint64_t nominal_mib);
typedef void gpu_visitor(void *context, uint32_t node_id, Gpu *gpu);

/* `model` is as for gpu_model_matches. */
void discovery_find_types(struct store *store, const char *model, uint64_t min_mem_mib,
                          gpu_type_visitor *visit, void *context);
/* The GPUs are allocated in `arena`. */
void discovery_find_gpus(struct store *store, struct arena *arena, const char *model,
                         uint64_t min_mem_mib, gpu_visitor *visit, void *context);
