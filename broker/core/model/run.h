/*
 * A run is an attempt of a job that has been dispatched to a node. It holds its GPUs, cores and
 * memory until the node reports that it has ended, even after it has been told to stop.
 */
#pragma once

#include "broker/core/model/cluster.h"

/* The resources that a job has, or is about to have, on one node. */
struct allocation {
    struct node *node;
    struct gpu_group *group; /* the group of its GPUs, or the node's group without GPUs */
    struct amount amount;
    /* Placement leaves these empty, and allocation_choose_devices fills them in. */
    struct device **devices;
    size_t device_count;
    /* These are set once the job has started. */
    struct run *run;
    struct allocation *prev, *next; /* in node->allocations */
};

enum run_state {
    RUN_RUNNING,
    RUN_STOPPING /* the broker has told the node to stop it */
};

enum stop_cause {
    STOP_NONE,
    STOP_CANCEL,  /* the job is to end for good */
    STOP_PREEMPT, /* the job runs again if it has attempts left */
    STOP_REQUEUE  /* the job runs again on request, however this attempt ends */
};

/* A QoS together with its site, since sites can share one struct rules. */
struct site_qos {
    const struct site *site;
    const struct qos *qos;
};

struct run {
    struct job *job;
    struct node *node; /* the node that runs the command, which is that of the first allocation */
    struct allocation *allocations;
    size_t allocation_count;    /* 1, since a job runs on one node */
    enum run_state state;       /* derived from `record`, so that it survives a restart */
    enum stop_cause stop_cause; /* STOP_NONE unless the state is RUN_STOPPING */
    struct arena arena;         /* owns `record` and `allocations` */
    JobRecord *record;
    struct site_qos counted_in; /* the QoS that its site's present rules give it */

    int64_t limit_us;         /* when its time limit runs out, or NEVER_US */
    int64_t expected_end_us;  /* `limit_us`, or an earlier time that backfill has predicted */
    int64_t delay_us;         /* what forecast_delay_us gave at its start */
    uint64_t awaited_in_pass; /* the last pass in which a job chose to wait for its GPUs */

    /* These come from the node's heartbeats, and are not saved. */
    int64_t ran_us, measured_us; /* it had run for `ran_us` at the time `measured_us` */
    Usage usage;
    bool has_usage;
    bool is_frozen;  /* its lease has run out, so the node has paused it */
    bool is_staging; /* the node is still fetching its files */
    uint32_t staged_percent;
    int64_t idle_since_us; /* since when its GPUs have been idle, or 0 */
    bool warned_idle;

    bool start_is_unconfirmed;       /* see EFFECT_CONFIRM */
    int64_t counted_from_us;         /* fair share has counted its time since then */
    struct billing_account *account; /* NULL if it costs nothing */
    struct run *prev_in_account, *next_in_account;
};

/* Picks the first unused GPUs of the allocation's group, which must have enough of them. */
void allocation_choose_devices(struct allocation *allocation, struct arena *arena);
/*
 * Takes from the allocation's node what its run's record names, and appends the allocation to the
 * node's list. Call it again after the node has been rebuilt from a new inventory.
 */
void allocation_attach(struct allocation *allocation);
/* Returns the allocation's cores and memory, and its GPUs if they are in this group of its node. */
struct amount allocation_amount_in(const struct allocation *allocation,
                                   const struct gpu_group *group);

/* Reads from a stored record whether and why the broker told a running attempt to stop. */
enum stop_cause attempt_stop_cause(const JobRecord *attempt);

/* Copies the record, and takes the resources that it names from the node. */
struct run *run_create(struct job *job, struct node *node, const JobRecord *record,
                       int64_t limit_us, int64_t expected_end_us);
/* Gives the run's resources back to its node. */
void run_destroy(struct run *run);
/* Puts the run into RUN_STOPPING, and notes the cause in its record. `reason` may not be empty. */
void run_mark_stopping(struct run *run, enum stop_cause cause, const char *actor,
                       const char *reason);

/* Returns the sum of the run's allocations. */
struct amount run_holds(const struct run *run);
/*
 * Returns when the run is expected to end. One that has outlived its prediction runs to its limit.
 */
int64_t run_end_us(const struct run *run, int64_t now_us);
/* Whether the run is expected to have ended by `time_us`. This is never so for the present. */
bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us);
/* Whether the run is stopping so that its job can run again. A requeue counts as a preemption. */
bool run_is_being_preempted(const struct run *run);
/* Whether the run is among the attempts that its node says it holds. */
bool run_is_listed(const struct run *run, AttemptId *const *held, size_t held_count);
/* Whether the run is on a node of another site than its user's. */
bool run_is_borrowed(const struct run *run);

/* Whether the GPUs that the record names are free of all jobs other than `job`. */
bool node_has_gpus_free(const struct node *node, const JobRecord *record, const struct job *job);
