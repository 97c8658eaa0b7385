/* The sites, links and nodes that a trace is replayed on. */
#pragma once

#include "broker/core/model/rules.h"
#include "proto/model/inventory.h"
#include "tools/sim/trace.h"

struct layout_site {
    const char *name;
    uint32_t round_trip_us; /* to the broker */
    uint64_t bytes_per_s;
    bool keeps_to_itself;
};

/* So many nodes that are alike. */
struct layout_nodes {
    const char *name, *site;
    uint32_t count;
    Inventory inventory;
};

struct layout {
    struct arena arena;
    VEC(struct layout_site) sites; /* users are of the first, unless the trace says otherwise */
    uint64_t cpus_per_gpu, mib_per_gpu; /* of a node that does not say */
    VEC(struct layout_nodes) nodes;
};

/* An empty one, whose nodes will have ample cores and memory for this trace. */
struct layout layout_for(const struct trace *trace);
/* Each fills an empty layout, to be freed even if it fails. */
bool layout_read(struct layout *layout, const char *path, struct error *error);
/* For a trace that comes without one. Says on standard error what it assumes. */
void layout_assume(struct layout *layout, const struct trace *trace);
/* `gpus` is as for a worker's --gpus. */
bool layout_add_node(struct layout *layout, const char *gpus, struct error *error);
/* The copy borrows from the original. */
struct layout layout_copy(const struct layout *layout);
void layout_free(struct layout *layout);
/* The first node's with GPUs, or "". */
const char *layout_first_model(const struct layout *layout);
/* Says on standard error which models have a speed that is only a guess. */
void layout_mention_unknown_models(const struct layout *layout, const struct rules *rules);
/* Like "16 a100 and 4 l40 on 3 nodes". */
const char *layout_describe(const struct layout *layout, struct arena *arena);
