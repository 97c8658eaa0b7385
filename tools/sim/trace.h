/* The jobs of a recorded or synthetic workload. */
#pragma once

#include "base/arena.h"
#include "tools/sim/timestamps.h"

/* A job's run time on one GPU model, or 0 if it cannot run there. */
struct model_seconds {
    const char *model;
    double seconds;
};

/* A field is 0 or "" where the trace does not give it. */
struct trace_job {
    double arrival_s, run_s, estimate_s, number;
    const char *user, *site, *name, *batch;
    const char *ran_on, *needs;            /* GPU models */
    const struct model_seconds *on_models; /* ends with a NULL model; or NULL */
    const char *fault;                     /* why it cannot be replayed, or NULL */
    uint32_t gpus, cpus, limit_s, line;
    uint64_t mem_mib, send_mib;
};

struct trace {
    const char *path;
    struct arena arena;
    VEC(struct trace_job) jobs; /* in order of arrival; the first arrives at 0 s */
    uint32_t stated_cpus;       /* SWF's MaxProcs */
    bool has_gpus;
    const char *usual_model; /* assumed for jobs that do not say what they ran on */
};

struct trace_options {
    const char *throughputs; /* NULL for the file beside a Gavel trace */
    enum date_order dates;
    bool is_one_batch; /* all of a user's jobs come at the start */
};

/* Recognizes the format by the content. Free the trace even if this fails. */
bool trace_read(struct trace *trace, const char *path, const struct trace_options *options,
                struct error *error);
void trace_free(struct trace *trace);
bool trace_share_batch(const struct trace_job *a, const struct trace_job *b);

/* The longest time in a trace, about 300 years. Sums of such times still fit in microseconds. */
#define TRACE_MOST_S 1e10
