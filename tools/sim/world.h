/* The grid of a replay: the core, with the layout's nodes and the trace's users. */
#pragma once

#include <uthash.h>

#include "broker/core/core.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"
#include "tools/sim/replay.h"

struct person {
    const char *name, *site;
    uint32_t id;
    UT_hash_handle hh;
};

struct world {
    struct core core;
    struct arena arena;
    const struct layout *layout;
    const struct trace *trace;
    struct person *people; /* by name */
    VEC(struct person *) by_id;
};

/* Lists the nodes in the replay, by their ids less one. */
void world_start(struct world *world, const struct layout *layout, const struct rules *rules,
                 struct replay *replay);
void world_free(struct world *world);
const struct person *world_person(struct world *world, const struct trace_job *job);
/* What the job's user would have submitted. */
struct job_template world_order(struct world *world, const struct trace_job *job);
/* How long it really takes on a model, which is empty for a job without GPUs. */
double world_run_s(const struct world *world, const struct trace_job *job, const char *model);
