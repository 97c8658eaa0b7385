/* Runs a trace through the broker's own core, with a simulated clock and nodes. */
#pragma once

#include "broker/core/model/rules.h"
#include "tools/sim/layout.h"

/* What became of one job. */
struct job_result {
    const char *skip_cause; /* why it never ran, or NULL */
    double start_s, end_s;
    uint32_t node, gpus, cpus;
    bool timed_out;
};

struct replay_node {
    const char *name;
    uint32_t gpus, cpus;
};

struct replay {
    const struct trace *trace;
    struct arena arena;
    struct job_result *results; /* one for each of the trace's jobs */
    VEC(struct replay_node) nodes;
    int64_t took_us, longest_pass_us; /* processor time; a pass's excludes searches */
};

/* `label` names the replay in the progress line, which is shown only on a terminal. */
void replay_run(struct replay *replay, const struct trace *trace, const struct layout *layout,
                const struct rules *rules, const char *label);
void replay_free(struct replay *replay);
