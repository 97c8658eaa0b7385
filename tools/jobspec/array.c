#include "tools/jobspec/array.h"

#include <string.h>

#include "base/parse/units.h"

typedef VEC(uint32_t) indices;

static bool add_range(char *step, indices *all, struct error *error)
{
    char *last = strsep(&step, ":");
    const char *first = strsep(&last, "-");
    uint32_t from, to, by = 1;

    if (!parse_count(first + strspn(first, " "), 0, INT32_MAX, &from, error) ||
        !parse_count(last ? last : first + strspn(first, " "), from, INT32_MAX, &to, error) ||
        (step && !parse_count(step, 1, INT32_MAX, &by, error)))
        return FAIL(error, "%s; write indices like 0-99 or 1,3,10-20:5", error->text);
    if (all->len + (to - from) / by >= SUBMISSION_MOST_JOBS)
        return FAIL(error, "an array can have at most %d tasks; split it", SUBMISSION_MOST_JOBS);
    for (uint64_t index = from; index <= to; index += by)
        VEC_PUSH(*all, (uint32_t)index);
    return true;
}

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Sorts the indices, and stores them in the spec as runs with a constant step. */
static void compress(struct arena *arena, indices *all, JobSpec *spec)
{
    IndexRange *range = NULL;
    uint32_t previous = 0;

    qsort(all->items, all->len, sizeof(uint32_t), ascending);
    spec->array = ARENA_ARRAY(arena, IndexRange *, all->len);
    VEC_EACH (index, *all) {
        uint32_t gap = *index - previous;

        previous = *index;
        if (range && gap == 0)
            continue;
        if (range && (range->count == 1 || gap == range->step)) {
            range->step = gap;
            range->count++;
            continue;
        }

        ARENA_NEW(arena, IndexRange, fresh, INDEX_RANGE__INIT);

        fresh->first = *index;
        fresh->count = fresh->step = 1;
        range = spec->array[spec->n_array++] = fresh;
    }
}

bool array_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    char *throttle = arena_strdup(arena, text + (*text == '['));
    size_t len = strlen(throttle);
    indices all = {0};
    bool valid = true;

    if (*text == '[' && len && throttle[len - 1] == ']')
        throttle[len - 1] = '\0';

    char *rest = strsep(&throttle, "%");

    if (throttle && !parse_count(throttle, 0, INT32_MAX, &spec->throttle, error))
        return FAIL(error, "%s; write how many may run at once like 0-99%%8", error->text);
    do
        valid = add_range(strsep(&rest, ","), &all, error);
    while (valid && rest && *rest);
    if (valid && all.len)
        compress(arena, &all, spec);
    VEC_FREE(all);
    return valid;
}
