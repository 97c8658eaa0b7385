/*
 * Min-min over a time matrix. As Tabak, Cambazoglu and Aykanat (2014) observe, a machine's best
 * task is its shortest unplaced one, whatever its load. So each machine's tasks are sorted once.
 */
#include "broker/core/search/heuristics.h"

#include <string.h>

#include "broker/core/search/minmin.h"

struct entry {
    double time;
    uint32_t task;
};

static bool is_before(const struct entry *a, const struct entry *b)
{
    return a->time < b->time || (a->time == b->time && a->task < b->task);
}

/* A merge sort that skips ordered runs, since machines often rank the tasks in a similar order. */
static void sort_entries(struct entry *entries, struct entry *spare, size_t count)
{
    size_t half = count / 2, left = 0, right = half;

    if (count < 2)
        return;
    sort_entries(entries, spare, half);
    sort_entries(entries + half, spare, count - half);
    if (is_before(&entries[half - 1], &entries[half]))
        return;
    memcpy(spare, entries, half * sizeof(*entries));
    for (struct entry *out = entries; left < half; out++)
        *out = right < count && is_before(&entries[right], &spare[left]) ? entries[right++]
                                                                         : spare[left++];
}

/* Returns a row for each machine, with the tasks from shortest to longest there. Free it. */
static uint32_t *sort_tasks(const struct time_matrix *matrix, const uint32_t *tasks, size_t count)
{
    uint32_t *sorted = xcalloc(count * matrix->machines, sizeof(*sorted));
    struct entry *entries = xcalloc(2 * count, sizeof(*entries));

    for (size_t i = 0; i < count; i++)
        entries[i].task = tasks[i];
    for (uint32_t machine = 0; machine < matrix->machines; machine++) {
        bool is_sorted = true;

        for (size_t i = 0; i < count; i++) {
            entries[i].time = time_matrix_row(matrix, entries[i].task)[machine];
            is_sorted &= !i || is_before(&entries[i - 1], &entries[i]);
        }
        if (!is_sorted)
            sort_entries(entries, entries + count, count);
        for (size_t i = 0; i < count; i++)
            sorted[machine * count + i] = entries[i].task;
    }
    free(entries);
    return sorted;
}

struct sorted_tasks {
    const struct time_matrix *matrix;
    struct schedule *schedule;
    bool *is_placed;
    const uint32_t **next; /* for each machine, its place in its sorted tasks */
};

static bool shortest_unplaced(void *context, uint32_t machine, struct minmin_pair *out)
{
    const struct sorted_tasks *sorted = context;

    while (sorted->is_placed[*sorted->next[machine]])
        sorted->next[machine]++;

    uint32_t task = *sorted->next[machine];

    *out = (struct minmin_pair){sorted->schedule->loads[machine] +
                                    time_matrix_row(sorted->matrix, task)[machine],
                                task, machine};
    return true;
}

static void place_task(void *context, struct minmin_pair pair)
{
    const struct sorted_tasks *sorted = context;

    sorted->is_placed[pair.task] = true;
    schedule_place(sorted->matrix, sorted->schedule, pair.task, pair.machine);
}

static void place_by_min_min(const struct time_matrix *matrix, struct schedule *schedule,
                             const uint32_t *tasks, size_t count, bool *is_placed)
{
    uint32_t *all = sort_tasks(matrix, tasks, count);
    const uint32_t **next = xcalloc(matrix->machines, sizeof(*next));

    for (uint32_t machine = 0; machine < matrix->machines; machine++)
        next[machine] = all + machine * count;
    minmin_solve(&(struct minmin_problem){(uint32_t)count, matrix->machines,
                                          &(struct sorted_tasks){matrix, schedule, is_placed, next},
                                          shortest_unplaced, place_task});
    free(next);
    free(all);
}

/*
 * Places the tasks grade by grade. With `most_grades` of 1 all tasks have one grade. With 2, those
 * that every machine can run come second. Otherwise the grade is how many machines can run a task.
 */
static void place_in_grades(const struct time_matrix *matrix, struct schedule *schedule,
                            int most_grades)
{
    uint64_t *graded = xcalloc(matrix->tasks, sizeof(*graded));
    uint32_t *tasks = xcalloc(matrix->tasks, sizeof(*tasks));
    bool *is_placed = xcalloc(matrix->tasks, sizeof(*is_placed));

    for (uint32_t task = 0; task < matrix->tasks; task++) {
        uint64_t serving = 0;

        for (uint32_t machine = 0; most_grades > 1 && machine < matrix->machines; machine++)
            serving += time_matrix_row(matrix, task)[machine] < INFINITY;
        graded[task] = (most_grades == 2 ? serving == matrix->machines : serving) << 32 | task;
    }
    if (most_grades > 1)
        qsort(graded, matrix->tasks, sizeof(*graded), compare_u64);
    for (size_t first = 0, end = 0; first < matrix->tasks; first = end) {
        for (; end < matrix->tasks && graded[end] >> 32 == graded[first] >> 32; end++)
            tasks[end] = (uint32_t)graded[end];
        place_by_min_min(matrix, schedule, tasks + first, end - first, is_placed);
    }
    free(is_placed);
    free(tasks);
    free(graded);
}

void heuristic_min_min(const struct time_matrix *matrix, struct schedule *schedule)
{
    place_in_grades(matrix, schedule, 1);
}

void heuristic_qos_min_min(const struct time_matrix *matrix, struct schedule *schedule)
{
    place_in_grades(matrix, schedule, 2);
}

void heuristic_graded_min_min(const struct time_matrix *matrix, struct schedule *schedule)
{
    place_in_grades(matrix, schedule, INT32_MAX);
}
