/*
 * A batch's plan: which of its tasks goes to which slot, over the GPUs that are free and those that
 * are busy. It covers tasks that are alike in size and in their place in the queue, so that any can
 * take another's turn. A slot is room on a node for one of them.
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
    uint64_t job_id; /* that has it, or had it last; or 0 */
    int64_t free_us, slack_us, locality_us;
    uint32_t overload_percent;
    uint32_t next, end; /* its tasks, in the plan's `order` */
};

/* What the tasks of a plan share. */
struct task_traits {
    uint64_t submission_id, mem_mib;
    int64_t key;
    size_t qos_index;
    int32_t priority, nice;
    uint32_t gpus, cpus, all_mem, preemptible;
};

struct plan {
    struct task_traits traits;
    uint64_t serial, nodes_version, used_in_pass;
    uint64_t last_id;            /* of the tasks that it speaks for */
    bool is_informed;            /* of every task's run time */
    bool is_stale, has_more;     /* tasks than it had room for */
    int64_t renewable_us;        /* when it may next be made again */
    int64_t give_up_us;          /* see plan_should_wait; 0 after a start */
    uint64_t exhausted_in_round; /* when it last had nothing to start: see struct pass */
    uint64_t idle_in_pass;       /* when it last left a slot free */
    bool puts_longest_first, wants_search, was_leader_informed;
    uint32_t searched_tasks, started;
    struct time_matrix matrix; /* in seconds; without tasks where there is nothing to decide */
    uint64_t *job_ids;         /* ascending */
    uint32_t *order;           /* slot by slot */
    struct slot *slots;
};

struct task_traits task_traits_of(const struct job *job);
/* Fills an empty plan for the tasks like this one. Returns the work that it took, in cells. */
uint64_t plan_make(struct core *core, struct plan *plan, struct job *job, int64_t now_us);
/* Makes it empty again. */
void plan_clear(struct plan *plan);
/* Deals these tasks, by their numbers in the plan, to the slots that the schedule gives. */
void plan_assign(struct plan *plan, const uint32_t *tasks, const uint32_t *slot_of, size_t count);
/* NULL if it waits no more. */
struct job *plan_task(const struct core *core, const struct plan *plan, uint32_t task);
/* Without the tasks that wait no more. `left` counts the others. */
int64_t plan_end_us(const struct core *core, const struct plan *plan, int64_t now_us,
                    uint32_t *left);

bool slot_is_taken(const struct core *core, const struct slot *slot);
/* Never before now. */
int64_t slot_free_us(const struct core *core, const struct slot *slot, int64_t now_us);
