/*
 * Holds each task from when it is added until its result is taken, so that results come out in the
 * order of their tasks. Tasks are numbered from 0. The window does no I/O.
 */
#pragma once

#include "base/buffer.h"

struct task {
    struct buffer bytes; /* the task, and later its result or the reason for its failure */
    uint64_t next;       /* the number of the next task in its struct sent_tasks */
    int64_t sent_ns;     /* when it was first sent */
    uint8_t deaths;      /* how many replicas have died while they ran only this task */
    /* A task is watched once a replica has died before answering it; see FRAME_WATCHED_TASK. */
    bool is_watched, is_done, has_failed;
};

/* The unanswered tasks of one route, as a linked list. They are answered in this order. */
struct sent_tasks {
    uint64_t first, last;
    uint32_t count;
    bool first_has_begun;
};

struct window {
    struct task *tasks; /* a ring, indexed by a task's number and `mask` */
    uint64_t size, mask;
    uint64_t taken, sent, added, answered; /* counts of tasks; taken <= sent <= added */
    VEC(uint64_t) requeued; /* the tasks to send again, with the earliest at the end */
    size_t task_bytes, result_bytes;
    size_t expected_bytes;   /* the likely size of a result: the largest of the recent ones */
    struct task *last_taken; /* its bytes stay valid until the next window_take_result */
};

void window_init(struct window *window, uint32_t size);
void window_free(struct window *window);
bool window_has_room(const struct window *window);
/* Copies a task into the window, which must have room. */
void window_add(struct window *window, const void *data, size_t size);
/* Returns how many tasks may be sent now. */
uint64_t window_waiting(const struct window *window);
/* Appends the earliest waiting task to `sent`, and returns it. */
struct task *window_send(struct window *window, struct sent_tasks *sent);
/* Removes the first task from `sent`, which must not be empty, and stores its result. */
struct task *window_answer(struct window *window, struct sent_tasks *sent, const void *data,
                           size_t size, bool has_failed);
/*
 * Empties `sent`, so that its tasks are sent again. A task that has killed too many replicas fails
 * instead.
 */
void window_requeue(struct window *window, struct sent_tasks *sent, bool replica_died);
/* Returns the oldest task if it is done, or NULL. Its bytes stay valid until the next call. */
const struct task *window_take_result(struct window *window);

bool window_has_result(const struct window *window);
/* Returns when the oldest task was first sent, or 0 if it has not been sent or there is none. */
int64_t window_oldest_sent_ns(const struct window *window);

static inline bool window_is_unanswered(const struct window *window)
{
    return window->answered < window->added;
}

static inline uint64_t window_held(const struct window *window)
{
    return window->added - window->taken;
}
