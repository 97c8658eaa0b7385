/* The statistics of a replay, in all and for each user. */
#pragma once

#include <jansson.h>

#include "base/parse/units.h"
#include "tools/sim/replay.h"

struct figures {
    const char *name; /* of the user */
    uint64_t jobs, timed_out;
    double mean_wait_s, max_wait_s, mean_completion_s, mean_bounded_slowdown;
    double unit_hours; /* of GPUs, or of cores in a trace that has none */
};

struct skipped {
    const char *cause;
    uint64_t jobs;
    uint32_t first_line;
};

struct summary {
    struct figures all;
    VEC(struct figures) users;  /* by name */
    VEC(struct skipped) causes; /* commonest first */
    uint64_t skipped;
    uint64_t batches;    /* of two jobs or more */
    double mean_batch_s; /* from submission until its last job has ended */
    double median_user_wait_s, makespan_s, utilization;
};

/* The summary borrows its texts from the replay. */
struct summary summary_of(const struct replay *replay);
void summary_free(struct summary *summary);
json_t *json_of_summary(const struct summary *summary, bool has_gpus);
/* Says on standard error how many jobs did not run, and why. */
void summary_mention_skipped(const struct summary *summary, const char *label);

/* These count GPUs, or cores if the trace has no GPUs: of a job, a node and the whole cluster. */
uint32_t result_units(const struct replay *replay, const struct job_result *result);
uint32_t node_units(const struct replay *replay, const struct replay_node *node);
double replay_capacity(const struct replay *replay);
/* Returns a text like "45.0 s", "12.5 min", "3.2 h" or "4.1 d". */
struct short_text format_span(double seconds);
