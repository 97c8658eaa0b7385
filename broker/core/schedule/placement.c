#include "broker/core/schedule/placement.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/search/minmin.h"
#include "broker/core/search/search.h"

/* Bounds the work that one group can cost. */
enum {
    MOST_REPACKS = 8
};

struct completion {
    int64_t time_us;
    uint64_t tie; /* of two equal times, the one with the lower number here wins */
};

/* Finds how long the job would take on the best node of a candidate. False if none has room. */
static bool completion_on(const struct group *group, const struct fit_query *query,
                          const struct candidate *candidate, struct completion *out)
{
    struct allocation allocation;

    if ((group->avoid_claimed_gpu_types && candidate->gpu_type->claimed &&
         !query->has_reservation) ||
        !fit_now(query, candidate->gpu_type, &allocation))
        return false;

    out->time_us = query->rules && query->rules->placement->is_blind
                       ? allocation.group->node->id
                       : forecast_run_us(query, candidate) +
                             forecast_delay_us(query, candidate, allocation.group->node);
    out->tie = candidate_rank(query->request, candidate) << 47 |
               (uint64_t)whole_gpus(allocation.group->free_milligpus) << 32 |
               (uint64_t)allocation.group->free_cpus;
    return true;
}

/* Returns the candidate on which the job would complete soonest, or NULL if none has room. */
static const struct candidate *best_candidate(const struct group *group,
                                              const struct fit_query *query, int64_t *time_us)
{
    const struct candidate *chosen = NULL;
    struct completion best = {NEVER_US}, each;

    VEC_EACH (candidate, query->request->candidates) {
        if (completion_on(group, query, candidate, &each) &&
            (each.time_us < best.time_us ||
             (each.time_us == best.time_us && each.tie < best.tie))) {
            best = each;
            chosen = candidate;
        }
    }
    *time_us = best.time_us;
    return chosen;
}

static void seat_on(struct placing *placing, const struct candidate *candidate)
{
    if (fit_now(&placing->query, candidate->gpu_type, &placing->allocation))
        allocation_take(&placing->query, &placing->allocation);
}

static bool seat(struct group *group, size_t task)
{
    const struct candidate *candidate =
        best_candidate(group, &group->jobs[task].query, &(int64_t){0});

    if (candidate)
        seat_on(&group->jobs[task], candidate);
    return candidate != NULL;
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

/* To Min-min, each job is a task and also a list, and its machines are its candidates. */
static bool best_pair_of_job(void *context, uint32_t task, struct minmin_pair *out)
{
    const struct group *group = context;
    const struct fit_query *query = &group->jobs[task].query;
    int64_t time_us;

    *out = (struct minmin_pair){INFINITY, task};
    if (group->jobs[task].allocation.group)
        return true;

    const struct candidate *candidate = best_candidate(group, query, &time_us);

    if (candidate)
        *out = (struct minmin_pair){(double)time_us, task,
                                    (uint32_t)(candidate - query->request->candidates.items)};
    return candidate != NULL;
}

static void assign_pair(void *context, struct minmin_pair pair)
{
    struct placing *placing = &((struct group *)context)->jobs[pair.task];

    seat_on(placing, &placing->query.request->candidates.items[pair.machine]);
}

static bool seat_by_minmin(struct group *group)
{
    uint32_t count = (uint32_t)group->count;

    return minmin_solve(
        &(struct minmin_problem){count, count, group, best_pair_of_job, assign_pair});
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
    int64_t time_us;

    best_candidate(group, query, &time_us);
    return time_us;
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
