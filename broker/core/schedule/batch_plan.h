/*
 * A batch's plan says which of its tasks (its jobs) goes to which slot. A slot is room on a node
 * for one task, and may be free or still busy. A plan covers only tasks that are equal in size and
 * in their place in the queue, so that any of them can take another's turn.
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/search/search.h"

enum {
    PLAN_MOST_SLOTS = 256,
    PLAN_MOST_TASKS = 1024,
    PLAN_MOST_CELLS = 32768
};

struct slot {
    uint32_t node_id;
    const struct gpu_type *gpu_type;
    uint64_t job_id; /* the job that has the slot or had it last, or 0 */
    int64_t free_us, slack_us,
        locality_us; /* expected end, its tolerance, and the time to copy files */
    uint32_t overload_percent;
    uint32_t next, end; /* the range of the plan's `order` that is still to run here */
};

/* What all the tasks of a plan have in common. It is compared by memcmp, so it has no padding. */
struct task_traits {
    uint64_t submission_id, mem_mib;
    int64_t key;
    uint64_t qos_hash; /* of the name, which gives the tasks the same QoS at each site */
    int32_t priority, nice;
    uint32_t gpus, cpus, all_mem, preemptible;
};

struct plan {
    struct task_traits traits;
    uint64_t serial, nodes_version, used_in_pass;
    uint64_t last_id;            /* a plan without tasks applies to the jobs up to this one */
    bool is_informed;            /* every task's run time is estimated or learned */
    bool is_stale, has_more;     /* `has_more`: the batch has more tasks than fit in a plan */
    int64_t renewable_us;        /* the plan is not made again before then */
    int64_t give_up_us;          /* when plan_should_wait stops waiting; 0 after a start */
    uint64_t exhausted_in_round; /* the last round in which it had nothing to start */
    uint64_t idle_in_pass;       /* the last pass in which it left a slot idle */
    bool puts_longest_first, wants_search, was_leader_informed;
    uint32_t searched_tasks, started;
    struct time_matrix matrix; /* in seconds; has no tasks if there is nothing to decide */
    uint64_t *job_ids;         /* for each task, in ascending order */
    uint32_t *order;           /* the tasks' numbers, slot by slot */
    struct slot *slots;
};

struct task_traits task_traits_of(const struct job *job);
/*
 * Fills an empty plan for the tasks with this job's traits. Returns the work done, in matrix cells.
 */
uint64_t plan_make(struct core *core, struct plan *plan, struct job *job, int64_t now_us);
/* Frees the plan's tasks and slots. */
void plan_clear(struct plan *plan);
/* Gives task `tasks[i]` to slot `slot_of[i]`. If `tasks` is NULL, task i is meant. */
void plan_assign(struct plan *plan, const uint32_t *tasks, const uint32_t *slot_of, size_t count);
/* Returns the task's job, or NULL if it has stopped waiting or its priority has changed. */
struct job *plan_task(const struct core *core, const struct plan *plan, uint32_t task);
/* Returns when the tasks that still wait would all have ended, and counts them in `left`. */
int64_t plan_end_us(const struct core *core, const struct plan *plan, int64_t now_us,
                    uint32_t *left);

bool slot_is_taken(const struct core *core, const struct slot *slot);
/* Returns when the slot is expected to be free, which is never before `now_us`. */
int64_t slot_free_us(const struct core *core, const struct slot *slot, int64_t now_us);
