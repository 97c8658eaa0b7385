/* The jobs of a recorded or made-up workload. */
#pragma once

#include "tools/sim/rows.h"
#include "tools/sim/stamps.h"

/* Seconds on a GPU model; 0 where the job cannot run. */
struct model_seconds {
    const char *model;
    double seconds;
};

/* Zero and empty mean that the trace does not say. */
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
    VEC(struct trace_job) jobs; /* by arrival, from 0 */
    uint32_t stated_cpus;       /* SWF's MaxProcs */
    bool has_gpus;
    const char *usual_model; /* what a job ran on, where it does not say */
};

struct trace_options {
    const char *throughputs; /* NULL for the file beside a Gavel trace */
    enum date_order dates;
    bool is_one_batch; /* all of a user's jobs come at the start */
};

/* Tells the format by the content. Free the trace even if this fails. */
bool trace_read(struct trace *trace, const char *path, const struct trace_options *options,
                struct error *error);
void trace_free(struct trace *trace);
bool trace_share_batch(const struct trace_job *a, const struct trace_job *b);

/* What each format's reader has and uses. */
struct trace_format {
    /* Whether this row is the format's header, or one of its jobs. */
    bool (*starts)(const struct rows *rows);
    /* From that row on. */
    bool (*read)(struct trace *trace, struct rows *rows, const struct trace_options *options,
                 struct error *error);
};

extern const struct trace_format format_columns, format_gavel, format_swf;

struct trace_job trace_job_at(const struct rows *rows);
/* Takes the row's place in the error for granted, and puts the column's name in. */
bool trace_number(const struct rows *rows, size_t column, const char *name, double least,
                  double most, double *number, struct error *error);
bool trace_count(const struct rows *rows, size_t column, const char *name, uint32_t most,
                 uint32_t *count, struct error *error);

/* About 300 years: sums of such times still fit in microseconds. */
#define TRACE_MOST_S 1e10
