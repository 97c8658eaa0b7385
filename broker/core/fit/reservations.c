#include "broker/core/fit/reservations.h"

#include "broker/core/model/membership.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "proto/model/codec.h"

static bool admits(const Reservation *reservation, const struct site *site, const struct user *user)
{
    return user && user_is_listed(user, site, reservation->users);
}

static bool holds_at(const Reservation *reservation, int64_t time_us)
{
    return reservation->start_us <= time_us && time_us < reservation->end_us;
}

bool reservation_holds_for(const Reservation *reservation, const struct site *site,
                           const struct fit_query *query)
{
    return holds_at(reservation, query->now_us) && admits(reservation, site, query->user);
}

bool reservation_excludes(const Reservation *reservation, const struct fit_query *query,
                          const struct gpu_group *group, int64_t start_us)
{
    return query->user && reservation->end_us > start_us &&
           fit_query_limit_us(query, group) - query->now_us > reservation->start_us - start_us &&
           !admits(reservation, group->node->site, query->user);
}

static bool is_of_group(const ReservedNode *part, const struct gpu_group *group)
{
    return !part->gpus || strcmp(part->gpu_model, group->gpu_type->model.words) == 0;
}

enum share {
    SHARE_FULL = 1,
    SHARE_HALF = 2 /* the least with which a job of default size starts */
};

/* Returns `gpus` of a reservation's GPUs as an amount, with their share of the cores and memory. */
static struct amount amount_of(const ReservedNode *part, int64_t gpus, enum share share,
                               const struct gpu_group *group)
{
    struct amount total = gpu_group_total(group);
    int64_t shares = share * MAX((int64_t)group->node->inventory->n_gpus, 1);

    if (!part->gpus)
        return total;
    return (struct amount){is_of_group(part, group) ? gpus * WHOLE_GPU : 0,
                           MAX(total.cpus * gpus / shares, gpus), total.mem_mib * gpus / shares};
}

int64_t reserved_node_gpus_in(const ReservedNode *part, const struct gpu_group *group)
{
    return whole_gpus(amount_of(part, part->gpus, SHARE_FULL, group).milligpus);
}

struct reserved_gpus {
    const struct reserved_part *reserved;
    int64_t gpus;
};

typedef VEC(struct reserved_gpus) reserved_list;

/*
 * Returns what is left of these reservations once each GPU that their users still hold at `time_us`
 * is counted towards one of them. Frees the list.
 */
static struct amount unused_amount(const struct fit_query *query, const struct gpu_group *group,
                                   reserved_list *all, int64_t time_us, enum share share)
{
    struct amount sum = {0};
    const struct allocation *allocation;

    DL_FOREACH (all->len ? group->node->allocations : NULL, allocation) {
        const struct run *run = allocation->run;
        int64_t left = whole_gpus(allocation->amount.milligpus);

        if (run_is_over(run, query->now_us, time_us))
            continue;
        VEC_EACH (each, *all) {
            int64_t used = MIN(each->gpus, left);

            if (used && is_of_group(each->reserved->part, allocation->group) &&
                admits(each->reserved->reservation, group->node->site,
                       run->job->submission->user)) {
                each->gpus -= used;
                left -= used;
            }
        }
    }
    VEC_EACH (each, *all)
        sum = amount_plus(sum, amount_of(each->reserved->part, each->gpus, share, group));
    VEC_FREE(*all);
    return sum;
}

/*
 * Returns the most that is reserved for others at any moment of the job's run. That is at its start
 * or at a reservation's start. Their jobs count if they still run at `runs_at_us`.
 */
static struct amount most_for_others(const struct fit_query *query, const struct gpu_group *group,
                                     int64_t start_us, int64_t runs_at_us)
{
    struct amount most = {0};

    VEC_EACH (first, group->node->reservations) {
        reserved_list all = {0};

        if (!reservation_excludes(first->reservation, query, group, start_us))
            continue;
        VEC_EACH (reserved, group->node->reservations)
            if (holds_at(reserved->reservation, MAX(first->reservation->start_us, start_us)) &&
                !admits(reserved->reservation, group->node->site, query->user))
                VEC_PUSH(all, (struct reserved_gpus){reserved, reserved->part->gpus});
        most = amount_most(most, unused_amount(query, group, &all, runs_at_us, SHARE_HALF));
    }
    return most;
}

struct amount reservations_for_others(const struct fit_query *query, const struct gpu_group *group,
                                      int64_t start_us)
{
    return most_for_others(query, group, start_us, start_us);
}

struct amount reservations_for_others_if_idle(const struct fit_query *query,
                                              const struct gpu_group *group)
{
    return most_for_others(query, group, query->now_us, NEVER_US);
}

struct amount reservations_own_unused(const struct fit_query *query, const struct gpu_group *group,
                                      const struct user *other)
{
    reserved_list all = {0};

    if (!query->has_reservation)
        return (struct amount){0};
    VEC_EACH (reserved, group->node->reservations)
        if (reservation_holds_for(reserved->reservation, group->node->site, query) &&
            !admits(reserved->reservation, group->node->site, other))
            VEC_PUSH(all, (struct reserved_gpus){reserved, reserved->part->gpus});
    return unused_amount(query, group, &all, query->now_us, SHARE_FULL);
}

static void index_by_node(struct core *core)
{
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        node->reservations.len = 0;
    VEC_EACH (reservation, core->reservations) {
        for (size_t i = 0; i < reservation->terms->n_nodes; i++) {
            struct node *node = cluster_node(&core->cluster, reservation->terms->nodes[i]->node_id);

            if (!node)
                continue;
            reservation->site = node->site;
            VEC_PUSH(node->reservations,
                     (struct reserved_part){reservation->terms, reservation->terms->nodes[i]});
        }
    }
    core->changed = true;
}

void reservations_add(struct core *core, const Reservation *terms)
{
    struct reservation reservation = {0};

    reservation.terms = codec_clone(&reservation.arena, terms);
    VEC_PUSH(core->reservations, reservation);
    index_by_node(core);
}

bool reservations_drop(struct core *core, const char *name)
{
    for (size_t i = 0; i < core->reservations.len; i++) {
        if (strcmp(core->reservations.items[i].terms->name, name) != 0)
            continue;
        arena_free(&core->reservations.items[i].arena);
        VEC_DROP(core->reservations, i);
        index_by_node(core);
        return true;
    }
    return false;
}

int64_t reservations_next_change_us(const struct core *core, int64_t now_us)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (reservation, core->reservations)
        if (reservation->terms->end_us > now_us)
            next_us =
                MIN(next_us, reservation->terms->start_us > now_us ? reservation->terms->start_us
                                                                   : reservation->terms->end_us);
    return next_us;
}
