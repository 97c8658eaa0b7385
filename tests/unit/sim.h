/*
 * Runs the broker's core with a simulated clock and nodes, and keeps a copy of all that it saves.
 */
#pragma once

#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"

struct sim {
    struct rules rules;
    struct core *core;
    struct arena arena;
    int64_t now_us;
    uint32_t node_count;
    VEC(JobRecord *) records; /* by job id; NULL where nothing was saved */
    VEC(uint64_t) started;    /* the ids of the jobs that started, in order */
};

/* The options of a job. Any that is left at 0 or NULL has its default. */
struct job_options {
    uint32_t gpus, cpus, mem_mib, limit_s;
    const char *model;
    uint32_t count;        /* the number of tasks, for an array */
    uint32_t estimates[2]; /* seconds on an a100 and on an l40 */
    uint32_t attempts;
    const char *qos;
    int32_t nice;
    uint32_t deadline_s;
    bool hold, preemptible;
    const char *site; /* its user's site, or NULL for "home" */
    uint64_t directory;
    const FileManifest *manifest;
    const char *name;
    const char *nodes; /* as for --nodelist */
    const char *sites; /* as for --site; NULL allows all sites */
    const char *partition, *account, *constraint, *excluded;
};

/* Takes ownership of the rules, which are the grid's and site "home"'s. NULL gives the default. */
void sim_start(struct sim *sim, const struct rules *rules);
void sim_free(struct sim *sim);
/* `gpus` is as for --gpus. Returns the node's id. */
uint32_t sim_add_node(struct sim *sim, const char *gpus, const char *cpus, const char *mem);
uint32_t sim_add_node_at(struct sim *sim, const char *site, const char *gpus, const char *cpus,
                         const char *mem);
/* Returns why the broker would refuse the job, or "". */
const char *sim_refusal(struct sim *sim, uint32_t user, struct job_options options);
/* These submit without a scheduling pass, and return the first job's id. */
uint64_t sim_enqueue(struct sim *sim, uint32_t user, struct job_options options);
uint64_t sim_enqueue_batch(struct sim *sim, uint32_t user, const struct job_options *options,
                           uint32_t count);
/* These end with a scheduling pass. */
uint64_t sim_submit(struct sim *sim, uint32_t user, struct job_options options);
void sim_end(struct sim *sim, uint64_t id, EndReason end_reason);
void sim_finish(struct sim *sim, uint64_t id);
void sim_advance(struct sim *sim, int64_t seconds);
/* Returns 0 unless the job is running. */
uint32_t sim_node_of(const struct sim *sim, uint64_t id);
