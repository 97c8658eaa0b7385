/*
 * The index of the grid's GPUs, by type (kind, model and memory) and by site and node. A query
 * reads one entry of each type to see whether it matches, and then reads only the types that do.
 */
#pragma once

#include "proto/job.pb-c.h"
#include "store/broker_tables.h"

/* Records a node's inventory. Only the entries that differ from its previous one are written. */
void discovery_update(struct store *store, const char *site, uint32_t node_id,
                      const Inventory *inventory);
/* Returns the node's last recorded inventory, or NULL if it has never reported one. */
Inventory *discovery_inventory(struct store *store, struct arena *arena, const char *site,
                               uint32_t node_id);

typedef void gpu_type_visitor(void *context, const char *model_words, uint64_t nominal_mib);
typedef void gpu_visitor(void *context, uint32_t node_id, Gpu *gpu);

/* Visits each type of GPU that has at least this memory and matches `model` (gpu_model_matches). */
void discovery_find_types(struct store *store, const char *model, uint64_t min_mem_mib,
                          gpu_type_visitor *visit, void *context);
/* Visits each GPU of the matching types. The Gpu messages are allocated in `arena`. */
void discovery_find_gpus(struct store *store, struct arena *arena, const char *model,
                         uint64_t min_mem_mib, gpu_visitor *visit, void *context);
