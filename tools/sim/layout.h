/* The sites, links and nodes that a trace is replayed on. */
#pragma once

#include "proto/inventory.h"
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
    VEC(struct layout_nodes) nodes;
};

/* Each fills an empty layout, to be freed even if it fails. */
bool layout_read(struct layout *layout, const char *path, struct error *error);
/* For a trace that comes without one. Says on standard error what it assumes. */
void layout_assume(struct layout *layout, const struct trace *trace);
/* `gpus` is as for a worker's --gpus. */
bool layout_add_node(struct layout *layout, const char *gpus, struct error *error);
/* The copy borrows from the original. */
struct layout layout_copy(const struct layout *layout);
void layout_free(struct layout *layout);
/* Like "16 a100 and 4 l40 on 3 nodes". */
const char *layout_describe(const struct layout *layout, struct arena *arena);
