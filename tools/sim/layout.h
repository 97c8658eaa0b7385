/* The sites, links and nodes that a trace is replayed on. */
#pragma once

#include "broker/core/model/rules.h"
#include "proto/model/inventory.h"
#include "tools/sim/trace.h"

struct layout_site {
    const char *name;
    uint32_t round_trip_us; /* to the broker */
    uint64_t bytes_per_s;
    bool lends_nothing;
    const char *rules_path; /* as the cluster file has it, or NULL */
    struct rules *rules;    /* read from that file, or NULL */
};

/* A number of identical nodes. */
struct layout_nodes {
    const char *name, *site;
    uint32_t count;
    Inventory inventory;
};

struct layout {
    struct arena arena;
    VEC(struct layout_site) sites; /* users belong to the first, unless the trace names theirs */
    uint64_t cpus_per_gpu, mib_per_gpu; /* for nodes whose cores or memory are not given */
    VEC(struct layout_nodes) nodes;
    bool is_copy; /* it borrows the sites' rules */
};

/* Returns an empty layout, whose nodes will have ample cores and memory for this trace. */
struct layout layout_for(const struct trace *trace);
/* Fills an empty layout from a --cluster file. Free the layout even if this fails. */
bool layout_read(struct layout *layout, const char *path, struct error *error);
/* Fills an empty layout with a guess that suits the trace, and says so on standard error. */
void layout_assume(struct layout *layout, const struct trace *trace);
/* Adds one node. `gpus` has the syntax of a worker's --gpus. */
bool layout_add_node(struct layout *layout, const char *gpus, struct error *error);
/* The copy borrows its names, rules and GPUs from the original. */
struct layout layout_copy(const struct layout *layout);
void layout_free(struct layout *layout);
/*
 * Returns the site that --config is for, whose users and nodes go by plain names. It is "home",
 * unless that has no node and there is another.
 */
const char *layout_first_site(const struct layout *layout);
/* Returns the GPU model of the first node that has GPUs, or "". */
const char *layout_first_model(const struct layout *layout);
/* Says on standard error which models have a speed that is only a guess. */
void layout_mention_unknown_models(const struct layout *layout, const struct rules *rules);
/* Returns a text like "16 a100, 4 l40 in 3 nodes". */
const char *layout_describe(const struct layout *layout, struct arena *arena);
