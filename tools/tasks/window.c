#include "tools/tasks/window.h"

#include <string.h>

enum {
    /* Each for tasks and for results that wait their turn; one payload may pass it. */
    BUDGET_BYTES = 32 * 1024 * 1024,
    MOST_KEPT_BYTES = 1024,
    /* After the one that made it watched. */
    MOST_DEATHS = 2
};

static struct task *task_at(const struct window *window, uint64_t number)
{
    return &window->tasks[number & window->mask];
}

void window_init(struct window *window, uint32_t size)
{
    uint64_t places = 2;

    /* One more, so that a new task never takes the place of the one that is lent. */
    while (places <= size)
        places *= 2;
    *window = (struct window){xcalloc(places, sizeof(struct task)), size, places - 1};
}

void window_free(struct window *window)
{
    for (uint64_t i = 0; i < MIN(window->given, window->mask + 1); i++)
        buffer_free(&window->tasks[i].bytes);
    free(window->tasks);
    VEC_FREE(window->again);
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

void window_give(struct window *window, const void *data, size_t size)
{
    struct task *task = task_at(window, window->given++);

    *task = (struct task){task->bytes};
    set_bytes(task, data, size);
    window->task_bytes += size;
}

uint64_t window_waiting(const struct window *window)
{
    uint64_t unsent = window->given - window->sent,
             under_transport = window->sent - window->answered;

    if (window->result_bytes >= BUDGET_BYTES)
        return window->again.len;

    size_t room_bytes = BUDGET_BYTES - window->result_bytes;

    /* Small tasks may have large results, which cannot be refused once they come. */
    if ((under_transport + unsent) * window->expected_bytes > room_bytes) {
        uint64_t places = room_bytes / window->expected_bytes + 1;

        unsent = MIN(unsent, places - MIN(under_transport, places));
    }
    return window->again.len + unsent;
}

struct task *window_send(struct window *window, struct task_line *line)
{
    uint64_t number = window->again.len ? window->again.items[--window->again.len] : window->sent++;

    *(line->count++ ? &task_at(window, line->last)->next : &line->first) = number;
    line->last = number;
    return task_at(window, number);
}

struct task *window_answer(struct window *window, struct task_line *line, const void *data,
                           size_t size, bool has_failed)
{
    struct task *task = task_at(window, line->first);

    *line = (struct task_line){task->next, line->last, line->count - 1};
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

void window_take_back(struct window *window, struct task_line *line, bool replica_died)
{
    static const char verdict[] = "replicas have died of it 3 times, so it is not sent again";

    if (replica_died && line->first_has_begun &&
        ++task_at(window, line->first)->deaths == MOST_DEATHS)
        window_answer(window, line, verdict, strlen(verdict), true);
    for (; line->count; line->count--, line->first = task_at(window, line->first)->next) {
        task_at(window, line->first)->is_watched |= replica_died;
        VEC_PUSH(window->again, line->first);
    }
    if (window->again.len)
        qsort(window->again.items, window->again.len, sizeof(uint64_t), latest_first);
    *line = (struct task_line){0};
}

bool window_has_result(const struct window *window)
{
    return window_held(window) && task_at(window, window->handed_back)->is_done;
}

int64_t window_oldest_sent_ns(const struct window *window)
{
    return window_held(window) ? task_at(window, window->handed_back)->sent_ns : 0;
}

const struct task *window_hand_back(struct window *window)
{
    struct task *task = task_at(window, window->handed_back);

    if (window->lent && window->lent->bytes.cap > MOST_KEPT_BYTES)
        buffer_free(&window->lent->bytes);
    window->lent = window_has_result(window) ? task : NULL;
    if (window->lent) {
        window->handed_back++;
        window->result_bytes -= task->bytes.len;
    }
    return window->lent;
}
