/* The tasks between being given and being handed back, in order. No I/O. */
#pragma once

#include "base/buffer.h"

struct task {
    struct buffer bytes; /* the task; then its result, or why there is none */
    uint64_t next;       /* in its line */
    int64_t sent_ns;     /* first */
    uint8_t deaths;      /* of replicas that had begun it alone */
    bool is_watched, is_done, has_failed;
};

/* Those that were sent over one link, and are answered in that order. */
struct sent_tasks {
    uint64_t first, last;
    uint32_t count;
    bool first_has_begun;
};

/* handed_back <= sent <= given */
struct window {
    struct task *tasks;
    uint64_t size, mask;
    uint64_t taken, sent, added, answered;
    VEC(uint64_t) requeued; /* to be sent again, the earliest last */
    size_t task_bytes, result_bytes;
    size_t expected_bytes;   /* of a result: the largest of late */
    struct task *last_taken; /* the last that was handed back, until the next call */
};

void window_init(struct window *window, uint32_t size);
void window_free(struct window *window);
bool window_has_room(const struct window *window);
void window_add(struct window *window, const void *data, size_t size);
/* How many may be sent now. */
uint64_t window_waiting(const struct window *window);
/* The earliest of those, which joins the line. */
struct task *window_send(struct window *window, struct sent_tasks *sent);
/* For the first of a line that is not empty. */
struct task *window_answer(struct window *window, struct sent_tasks *sent, const void *data,
                           size_t size, bool has_failed);
/* Empties the line. Its tasks are sent again, but for one that has killed too many replicas. */
void window_requeue(struct window *window, struct sent_tasks *sent, bool replica_died);
/* The next in order if it is done, or NULL. Its bytes last until this is next called. */
const struct task *window_take_result(struct window *window);

bool window_has_result(const struct window *window);
/* When the next in order was first sent, or 0 if it is not under way. */
int64_t window_oldest_sent_ns(const struct window *window);

static inline bool window_is_unanswered(const struct window *window)
{
    return window->answered < window->added;
}

static inline uint64_t window_held(const struct window *window)
{
    return window->added - window->taken;
}
