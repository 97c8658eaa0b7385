#include "broker/core/search/search.h"

#include <strings.h>

#include "base/lists.h"
#include "broker/core/search/evolution.h"

static const struct placement placements[] = {
    {"min-min", heuristic_min_min},
    {"qos-min-min", heuristic_qos_min_min},
    {"balanced-min-min", heuristic_graded_min_min, true},
    {"ga-adaptive", heuristic_min_min, true, evolve_adaptively},
    {"ga-linear", heuristic_min_min, true, evolve_with_linear_scaling},
    {"ga-quantum", heuristic_min_min, true, evolve_amplitudes},
};

const struct placement *placement_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(placements); i++)
        if (strcasecmp(placements[i].name, name) == 0)
            return &placements[i];
    return NULL;
}

const char *placement_names(void)
{
    static char list[512];

    for (size_t i = 0; i < ARRAY_LEN(placements); i++)
        list_write_choice(list, sizeof(list), i, ARRAY_LEN(placements), placements[i].name);
    return list;
}

bool placement_solve_quickly(const struct placement *placement, const struct time_matrix *matrix,
                             uint64_t most_work, struct schedule *schedule)
{
    placement->build(matrix, schedule);
    return (placement->descends && schedule_descend(matrix, schedule, most_work) >= most_work) ||
           placement->evolve;
}

void placement_solve(const struct placement *placement, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *schedule)
{
    struct evolution evolution;

    if (!placement->evolve) {
        placement_solve_quickly(placement, matrix, terms->skips_anneal ? 0 : terms->work, schedule);
        return;
    }
    placement->build(matrix, schedule);
    evolution_start(&evolution, matrix, terms, schedule);
    placement->evolve(&evolution);
    evolution_finish(&evolution);
}
