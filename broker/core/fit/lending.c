#include "broker/core/fit/lending.h"

#include <utlist.h>

#include "proto/model/codec.h"
#include "proto/model/inventory.h"

bool lending_comes_second(const struct site *borrower, const struct site *lender)
{
    return lender != borrower && lender->has_own_waiting;
}

static bool is_its_turn(const struct fit_query *query, const struct candidate *candidate)
{
    const struct site *site = candidate->gpu_type->site;
    bool comes_second = candidate->is_remote && site->has_own_waiting;

    if ((query->only_site && query->only_site != site) ||
        ((query->levels.least || query->levels.below) &&
         !levels_include(query->levels, candidate_qos(candidate)->priority)))
        return false;
    return query->round == ROUND_ANY || comes_second == (query->round == ROUND_SECOND);
}

enum denial lending_denies_candidate(const struct fit_query *query,
                                     const struct candidate *candidate)
{
    const Resources *wanted = query->request->wanted;
    const struct loan *loan = candidate->loan;

    if (!is_its_turn(query, candidate))
        return DENIAL_OTHER_TURN;
    if (!candidate->is_remote || !query->user)
        return DENIAL_NONE;
    if (!loan)
        return DENIAL_UNTRUSTED;
    if (!loan_covers_user(loan->terms, query->user->name) ||
        (query->user->is_local && !loan->terms->with_local))
        return DENIAL_USER;
    if (!candidate->has_lent_model || (loan->terms->gpus && wanted->gpus > loan->terms->gpus))
        return DENIAL_GPUS;
    if (loan->terms->preemptible_only && !wanted->preemptible)
        return DENIAL_NOT_PREEMPTIBLE;
    if (loan_has_time(loan->opening, wanted->preemptible, candidate->limit_s, query->now_us))
        return DENIAL_NONE;
    return loan->opening.is_open ? DENIAL_TOO_LONG : DENIAL_CLOSED;
}

enum denial lending_denies_group(const struct fit_query *query, const struct gpu_group *group)
{
    const struct candidate *candidate = request_candidate(query->request, group->gpu_type);
    enum denial denial = lending_denies_candidate(query, candidate);

    if (!denial && candidate->is_remote && query->user &&
        !loan_covers_node(candidate->loan->terms, group->node->name))
        return DENIAL_GPUS;
    if (!denial && candidate->is_remote && query->user && *group->node->inventory->sandbox_fault)
        return DENIAL_NO_SANDBOX;
    return denial;
}

int64_t lending_gpus_left(const struct fit_query *query, const struct gpu_group *group)
{
    const struct candidate *candidate = request_candidate(query->request, group->gpu_type);
    const struct allocation *allocation;

    if (!query->user || !candidate->loan || !candidate->loan->terms->gpus)
        return NODE_MOST_GPUS;

    int64_t left = candidate->loan->terms->gpus;

    DL_FOREACH (group->node->allocations, allocation)
        if (allocation->run->job->request->origin == query->request->origin)
            left -= (int64_t)allocation->run->record->n_gpu_uuids;
    return left;
}

void lending_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count)
{
    struct site *site = sites_get(&core->cluster.sites, lender);

    site->loans.len = 0;
    arena_free(&site->arena);
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(site->loans, (struct loan){sites_get(&core->cluster.sites, loans[i]->site),
                                            codec_clone(&site->arena, loans[i])});
    core->cluster.types_version++;
    core->cluster.nodes_version++;
    core->loans_due_us = 0;
    core->changed = true;
}

void lending_note_own_waiting(struct core *core, const struct site *also)
{
    VEC_EACH (site, core->cluster.sites.all)
        (*site)->has_own_waiting = ((*site)->waiting || *site == also) && (*site)->loans.len;
}
