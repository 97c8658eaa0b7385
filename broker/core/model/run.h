#pragma once

#include "broker/core/model/cluster.h"

/* One attempt of a job, and what it holds. */
struct run {
    struct job *job;
    struct node *node;
    struct gpu_group *group;
    struct amount held;
    int64_t limit_us;        /* when it must have ended, or NEVER_US */
    int64_t expected_end_us; /* the same, or sooner where backfill predicts */
    int64_t delay_us;        /* see forecast_delay_us */
    uint64_t awaited_in_pass;
    int64_t idle_since_us; /* of its GPUs, or 0 */
    bool warned_idle;
    struct billing_account *account; /* NULL if it costs nothing */
    struct run *prev_in_account, *next_in_account;
    int64_t ran_us, measured_us; /* it had run for that long at this time; see measures.h */
    int64_t counted_from_us;     /* fair share has counted the time since then */
    bool is_frozen;
    bool start_is_unconfirmed; /* see EFFECT_CONFIRM */
    Usage usage;
    bool has_usage, is_staging;
    uint32_t staged_percent;
    struct arena arena;
    JobRecord *record;
    struct run *prev, *next;
};

/* Its cores and memory, and its GPUs if they are in this bank. */
struct amount run_holds_in(const struct run *run, const struct gpu_group *group);
/* One that has outlived its prediction is expected to run to its limit. */
int64_t run_end_us(const struct run *run, int64_t now_us);
/* Whether it is expected to have ended by a time; never by now, since it has not. */
bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us);
/* Takes what the run's record says that it holds, until node_detach. */
void node_attach(struct node *node, struct run *run);
void node_detach(struct run *run);
/* Whether the broker is stopping it for good. */
bool run_is_cancelled(const struct run *run);
bool run_is_listed(const struct run *run, AttemptId *const *held, size_t held_count);
bool run_is_borrowed(const struct run *run);

/* Whether no job but this one holds a GPU that the record names. */
bool node_has_gpus_free(const struct node *node, const JobRecord *record, const struct job *job);
