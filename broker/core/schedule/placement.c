#include "broker/core/schedule/placement.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/schedule/minmin.h"
#include "broker/core/search/search.h"

/* Bounds the work that one group can cost. */
enum {
    MOST_REPACKS = 8
};

/* To Min-min, a job's machines are its offers: each puts up its tightest bank. */
static size_t candidate_count(void *context, size_t task)
{
    return ((struct group *)context)->jobs[task].query.request->candidates.len;
}

static bool candidate_completion(void *context, size_t task, size_t machine, struct completion *out)
{
    const struct group *group = context;
    const struct fit_query *query = &group->jobs[task].query;
    const struct candidate *candidate = &query->request->candidates.items[machine];
    struct allocation allocation;

    if ((group->avoid_claimed_gpu_types && candidate->gpu_type->claimed &&
         !query->has_reservation) ||
        !fit_now(query, candidate->gpu_type, &allocation))
        return false;

    out->time = query->rules && query->rules->placement->is_blind
                    ? allocation.group->node->id
                    : forecast_run_us(query, candidate) +
                          forecast_delay_us(query, candidate, allocation.group->node);
    out->tie = candidate_rank(query->request, candidate) << 47 |
               (uint64_t)allocation.group->free_gpus << 32 | (uint64_t)allocation.group->free_cpus;
    return true;
}

static void candidate_assign(void *context, size_t task, size_t machine)
{
    struct placing *placing = &((struct group *)context)->jobs[task];

    if (fit_now(&placing->query, placing->query.request->candidates.items[machine].gpu_type,
                &placing->allocation))
        allocation_take(&placing->query, &placing->allocation);
}

static struct minmin_problem problem_of(struct group *group)
{
    return (struct minmin_problem){group->count, group, candidate_count, candidate_completion,
                                   candidate_assign};
}

static bool best_candidate(struct group *group, size_t task, size_t *machine, int64_t *time_us)
{
    struct minmin_problem problem = problem_of(group);

    return minmin_best(&problem, task, machine, time_us);
}

static bool seat(struct group *group, size_t task)
{
    size_t machine;

    if (!best_candidate(group, task, &machine, &(int64_t){0}))
        return false;
    candidate_assign(group, task, machine);
    return true;
}

static void unseat_all(struct group *group)
{
    for (struct placing *placing = group->jobs; placing < group->jobs + group->count; placing++) {
        if (placing->allocation.group)
            allocation_return(&placing->query, &placing->allocation);
        placing->allocation.group = NULL;
    }
}

/* Lets `arrange` seat everyone afresh, and puts them back if it cannot. */
static bool rearrange(struct group *group, bool (*arrange)(struct group *group))
{
    struct allocation before[GROUP_MOST_JOBS];
    size_t count = group->count;

    for (size_t i = 0; i < count; i++)
        before[i] = group->jobs[i].allocation;
    unseat_all(group);
    if (arrange(group))
        return true;
    unseat_all(group);
    for (size_t i = 0; i < count; i++) {
        group->jobs[i].allocation = before[i];
        if (before[i].group)
            allocation_take(&group->jobs[i].query, &before[i]);
    }
    return false;
}

static bool is_harder(const struct resource_request *a, const struct resource_request *b)
{
    if (a->wanted->gpus != b->wanted->gpus && a->candidates.len == b->candidates.len)
        return a->wanted->gpus > b->wanted->gpus;
    if (a->candidates.len != b->candidates.len)
        return a->candidates.len < b->candidates.len;
    if (a->wanted->cpus != b->wanted->cpus)
        return a->wanted->cpus > b->wanted->cpus;
    return a->wanted->mem_mib > b->wanted->mem_mib;
}

static bool seat_hardest_first(struct group *group)
{
    for (;;) {
        struct placing *hardest = NULL;

        for (struct placing *each = group->jobs; each < group->jobs + group->count; each++)
            if (!each->allocation.group &&
                (!hardest || is_harder(each->query.request, hardest->query.request)))
                hardest = each;
        if (!hardest)
            return true;
        if (!seat(group, (size_t)(hardest - group->jobs)))
            return false;
    }
}

static bool seat_by_minmin(struct group *group)
{
    struct minmin_problem problem = problem_of(group);

    return minmin_solve(&problem);
}

/* Among jobs that ask for the same, every order gives the same spots. */
static bool is_mixed(const struct group *group)
{
    for (size_t i = 1; i < group->count; i++)
        if (group->jobs[i].query.request != group->jobs[0].query.request)
            return true;
    return false;
}

int64_t group_completion_us(struct group *group, const struct fit_query *query)
{
    size_t machine;
    int64_t time_us;

    group->jobs[group->count] = (struct placing){.query = *query};
    return best_candidate(group, group->count, &machine, &time_us) ? time_us : NEVER_US;
}

bool group_has_room(struct group *group, const struct fit_query *query)
{
    return group_completion_us(group, query) != NEVER_US;
}

bool group_admit(struct group *group, struct job *job, const struct fit_query *query)
{
    group->jobs[group->count++] = (struct placing){.job = job, .query = *query};
    if (seat(group, group->count - 1) || (is_mixed(group) && group->repacks++ < MOST_REPACKS &&
                                          rearrange(group, seat_hardest_first)))
        return true;
    group->count--;
    return false;
}

void group_place(struct group *group)
{
    if (is_mixed(group))
        rearrange(group, seat_by_minmin);
}
