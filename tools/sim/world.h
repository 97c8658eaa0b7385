/* The grid of a replay: the core, with the layout's nodes and the trace's users. */
#pragma once

#include <uthash.h>

#include "broker/core/core.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"
#include "tools/sim/replay.h"

struct sim_user {
    const char *name, *site; /* the name is the full one, as rules have it */
    uint32_t id;
    UT_hash_handle hh;
};

struct world {
    struct core *core;
    struct arena arena;
    const struct layout *layout;
    const struct trace *trace;
    const char *first_site;
    VEC(char *) lenders;    /* the names of the sites that lend */
    struct sim_user *users; /* by name */
    VEC(struct sim_user *) by_id;
};

/* Also lists the nodes in `replay->nodes`, where a node's position is its id less one. */
void world_start(struct world *world, const struct layout *layout, const struct rules *rules,
                 struct replay *replay);
void world_free(struct world *world);
const struct sim_user *world_user(struct world *world, const struct trace_job *job);
/* Returns what the job's user would have submitted. Release it with core_drop_template. */
struct job_template world_job_template(struct world *world, const struct trace_job *job);
/* Returns the job's true run time on a GPU model, which is "" for a job without GPUs. */
double world_run_s(const struct world *world, const struct trace_job *job, const char *model);
