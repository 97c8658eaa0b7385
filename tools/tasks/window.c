#include "tools/tasks/window.h"

#include <string.h>

enum {
    /* The memory for unanswered tasks, and as much again for results that the caller has yet to
     * take. A single task or result may exceed it. */
    BUDGET_BYTES = 32 * 1024 * 1024,
    /* A buffer of up to this size is reused by the next task at the same place in the ring. */
    MOST_KEPT_BYTES = 1024,
    /* A watched task fails once this many replicas have died while running it. The earlier death,
     * after which it became watched, is not counted. */
    MOST_DEATHS = 2
};

static struct task *task_at(const struct window *window, uint64_t number)
{
    return &window->tasks[number & window->mask];
}

void window_init(struct window *window, uint32_t size)
{
    uint64_t places = 2;

    /* The ring has a spare place, so that a new task never overwrites `last_taken`. */
    while (places <= size)
        places *= 2;
    *window = (struct window){xcalloc(places, sizeof(struct task)), size, places - 1};
}

void window_free(struct window *window)
{
    for (uint64_t i = 0; i < MIN(window->added, window->mask + 1); i++)
        buffer_free(&window->tasks[i].bytes);
    free(window->tasks);
    VEC_FREE(window->requeued);
}

bool window_has_room(const struct window *window)
{
    return window_held(window) < window->size && window->task_bytes < BUDGET_BYTES;
}

static void set_bytes(struct task *task, const void *data, size_t size)
{
    task->bytes.len = 0;
    if (task->bytes.cap > MAX(MOST_KEPT_BYTES, 4 * size))
        buffer_free(&task->bytes);

    void *room = buffer_extend(&task->bytes, size);

    if (size)
        memcpy(room, data, size);
}

void window_add(struct window *window, const void *data, size_t size)
{
    struct task *task = task_at(window, window->added++);

    *task = (struct task){task->bytes};
    set_bytes(task, data, size);
    window->task_bytes += size;
}

uint64_t window_waiting(const struct window *window)
{
    uint64_t unsent = window->added - window->sent, in_flight = window->sent - window->answered;

    if (window->result_bytes >= BUDGET_BYTES)
        return window->requeued.len;

    size_t room_bytes = BUDGET_BYTES - window->result_bytes;

    /*
     * Small tasks may have large results, which cannot be refused once they arrive. So no more
     * tasks are sent than the expected results have room for.
     */
    if ((in_flight + unsent) * window->expected_bytes > room_bytes) {
        uint64_t places = room_bytes / window->expected_bytes + 1;

        unsent = MIN(unsent, places - MIN(in_flight, places));
    }
    return window->requeued.len + unsent;
}

struct task *window_send(struct window *window, struct sent_tasks *sent)
{
    uint64_t number =
        window->requeued.len ? window->requeued.items[--window->requeued.len] : window->sent++;

    *(sent->count++ ? &task_at(window, sent->last)->next : &sent->first) = number;
    sent->last = number;
    return task_at(window, number);
}

struct task *window_answer(struct window *window, struct sent_tasks *sent, const void *data,
                           size_t size, bool has_failed)
{
    struct task *task = task_at(window, sent->first);

    *sent = (struct sent_tasks){task->next, sent->last, sent->count - 1};
    window->task_bytes -= task->bytes.len;
    window->result_bytes += size;
    window->expected_bytes = MAX(size, window->expected_bytes - window->expected_bytes / 8);
    window->answered++;
    set_bytes(task, data, size);
    task->is_done = true;
    task->has_failed = has_failed;
    return task;
}

static int latest_first(const void *a, const void *b)
{
    return -compare_u64(a, b);
}

void window_requeue(struct window *window, struct sent_tasks *sent, bool replica_died)
{
    static const char reason[] = "it has crashed a replica 3 times, so it is not sent again";

    if (replica_died && sent->first_has_begun &&
        ++task_at(window, sent->first)->deaths == MOST_DEATHS)
        window_answer(window, sent, reason, strlen(reason), true);
    for (; sent->count; sent->count--, sent->first = task_at(window, sent->first)->next) {
        task_at(window, sent->first)->is_watched |= replica_died;
        VEC_PUSH(window->requeued, sent->first);
    }
    if (window->requeued.len)
        qsort(window->requeued.items, window->requeued.len, sizeof(uint64_t), latest_first);
    *sent = (struct sent_tasks){0};
}

bool window_has_result(const struct window *window)
{
    return window_held(window) && task_at(window, window->taken)->is_done;
}

int64_t window_oldest_sent_ns(const struct window *window)
{
    return window_held(window) ? task_at(window, window->taken)->sent_ns : 0;
}

const struct task *window_take_result(struct window *window)
{
    struct task *task = task_at(window, window->taken);

    if (window->last_taken && window->last_taken->bytes.cap > MOST_KEPT_BYTES)
        buffer_free(&window->last_taken->bytes);
    window->last_taken = window_has_result(window) ? task : NULL;
    if (window->last_taken) {
        window->taken++;
        window->result_bytes -= task->bytes.len;
    }
    return window->last_taken;
}
