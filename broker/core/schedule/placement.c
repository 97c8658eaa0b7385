#include "broker/core/schedule/placement.h"

#include "base/clock.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/search/minmin.h"
#include "broker/core/search/search.h"

/* This bounds the work spent on one set of admitted jobs. */
enum {
    MOST_REPACKS = 8
};

struct completion {
    int64_t time_us;
    uint64_t tie; /* of two equal times, the one with the lower number here wins */
};

/* Finds how long the job would take on the best node of a candidate. False if none has room. */
static bool completion_on(const struct admitted_jobs *admitted, const struct fit_query *query,
                          const struct candidate *candidate, struct completion *out)
{
    struct allocation allocation;

    if ((admitted->avoid_claimed_gpu_types && candidate->gpu_type->claimed &&
         !query->has_reservation) ||
        !fit_now(query, candidate->gpu_type, &allocation))
        return false;

    out->time_us = query->rules && query->rules->placement->ignores_run_times
                       ? allocation.group->node->id
                       : forecast_run_us(query, candidate) +
                             forecast_delay_us(query, candidate, allocation.group->node);
    out->tie = candidate_rank(query->request, candidate) << 47 |
               (uint64_t)whole_gpus(allocation.group->free_milligpus) << 32 |
               (uint64_t)allocation.group->free_cpus;
    return true;
}

/* Returns the candidate on which the job would complete soonest, or NULL if none has room. */
static const struct candidate *best_candidate(const struct admitted_jobs *admitted,
                                              const struct fit_query *query, int64_t *time_us)
{
    const struct candidate *chosen = NULL;
    struct completion best = {NEVER_US}, each;

    VEC_EACH (candidate, query->request->candidates) {
        if (completion_on(admitted, query, candidate, &each) &&
            (each.time_us < best.time_us ||
             (each.time_us == best.time_us && each.tie < best.tie))) {
            best = each;
            chosen = candidate;
        }
    }
    *time_us = best.time_us;
    return chosen;
}

static void allocate_on(struct admitted_job *entry, const struct candidate *candidate)
{
    if (fit_now(&entry->query, candidate->gpu_type, &entry->allocation))
        allocation_take(&entry->query, &entry->allocation);
}

static bool allocate(struct admitted_jobs *admitted, size_t task)
{
    const struct candidate *candidate =
        best_candidate(admitted, &admitted->jobs[task].query, &(int64_t){0});

    if (candidate)
        allocate_on(&admitted->jobs[task], candidate);
    return candidate != NULL;
}

static void deallocate_all(struct admitted_jobs *admitted)
{
    for (struct admitted_job *entry = admitted->jobs; entry < admitted->jobs + admitted->count;
         entry++) {
        if (entry->allocation.group)
            allocation_return(&entry->query, &entry->allocation);
        entry->allocation.group = NULL;
    }
}

/* Lets `arrange` allocate all the jobs afresh, and restores their allocations if it fails. */
static bool rearrange(struct admitted_jobs *admitted,
                      bool (*arrange)(struct admitted_jobs *admitted))
{
    struct allocation before[MOST_ADMITTED_JOBS];
    size_t count = admitted->count;

    for (size_t i = 0; i < count; i++)
        before[i] = admitted->jobs[i].allocation;
    deallocate_all(admitted);
    if (arrange(admitted))
        return true;
    deallocate_all(admitted);
    for (size_t i = 0; i < count; i++) {
        admitted->jobs[i].allocation = before[i];
        if (before[i].group)
            allocation_take(&admitted->jobs[i].query, &before[i]);
    }
    return false;
}

/* A job is harder to place if it has fewer candidates, or else if it is larger. */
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

static bool allocate_hardest_first(struct admitted_jobs *admitted)
{
    for (;;) {
        struct admitted_job *hardest = NULL;

        for (struct admitted_job *each = admitted->jobs; each < admitted->jobs + admitted->count;
             each++)
            if (!each->allocation.group &&
                (!hardest || is_harder(each->query.request, hardest->query.request)))
                hardest = each;
        if (!hardest)
            return true;
        if (!allocate(admitted, (size_t)(hardest - admitted->jobs)))
            return false;
    }
}

/* To Min-min, each job is a task and also a list, and its machines are its candidates. */
static bool best_pair_of_job(void *context, uint32_t task, struct minmin_pair *out)
{
    const struct admitted_jobs *admitted = context;
    const struct fit_query *query = &admitted->jobs[task].query;
    int64_t time_us;

    *out = (struct minmin_pair){INFINITY, task};
    if (admitted->jobs[task].allocation.group)
        return true;

    const struct candidate *candidate = best_candidate(admitted, query, &time_us);

    if (candidate)
        *out = (struct minmin_pair){(double)time_us, task,
                                    (uint32_t)(candidate - query->request->candidates.items)};
    return candidate != NULL;
}

static void assign_pair(void *context, struct minmin_pair pair)
{
    struct admitted_job *entry = &((struct admitted_jobs *)context)->jobs[pair.task];

    allocate_on(entry, &entry->query.request->candidates.items[pair.machine]);
}

static bool allocate_by_minmin(struct admitted_jobs *admitted)
{
    uint32_t count = (uint32_t)admitted->count;

    return minmin_solve(
        &(struct minmin_problem){count, count, admitted, best_pair_of_job, assign_pair});
}

/* Whether the requests differ. If they are all the same, every order gives the same allocations. */
static bool is_mixed(const struct admitted_jobs *admitted)
{
    for (size_t i = 1; i < admitted->count; i++)
        if (admitted->jobs[i].query.request != admitted->jobs[0].query.request)
            return true;
    return false;
}

int64_t placement_completion_us(struct admitted_jobs *admitted, const struct fit_query *query)
{
    int64_t time_us;

    best_candidate(admitted, query, &time_us);
    return time_us;
}

bool placement_has_room(struct admitted_jobs *admitted, const struct fit_query *query)
{
    return placement_completion_us(admitted, query) != NEVER_US;
}

bool placement_admit(struct admitted_jobs *admitted, struct job *job, const struct fit_query *query)
{
    admitted->jobs[admitted->count++] = (struct admitted_job){.job = job, .query = *query};
    if (allocate(admitted, admitted->count - 1) ||
        (is_mixed(admitted) && admitted->repacks++ < MOST_REPACKS &&
         rearrange(admitted, allocate_hardest_first)))
        return true;
    admitted->count--;
    return false;
}

void placement_optimize(struct admitted_jobs *admitted)
{
    if (is_mixed(admitted))
        rearrange(admitted, allocate_by_minmin);
}
