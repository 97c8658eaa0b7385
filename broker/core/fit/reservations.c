#include "broker/core/fit/reservations.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/parse/units.h"
#include "proto/model/codec.h"
#include "proto/model/names.h"

static bool admits(const Reservation *reservation, const struct fit_query *query,
                   const struct user *user)
{
    return user && rules_list_admits(query->rules, reservation->users, user->name);
}

static bool holds_at(const Reservation *reservation, int64_t time_us)
{
    return reservation->start_us <= time_us && time_us < reservation->end_us;
}

bool reservation_holds_for(const Reservation *reservation, const struct fit_query *query)
{
    return holds_at(reservation, query->now_us) && admits(reservation, query, query->user);
}

bool reservation_excludes(const Reservation *reservation, const struct fit_query *query,
                          const struct gpu_group *group, int64_t start_us)
{
    return query->user && reservation->end_us > start_us &&
           fit_query_limit_us(query, group) - query->now_us > reservation->start_us - start_us &&
           !admits(reservation, query, query->user);
}

static bool is_of_group(const ReservedNode *part, const struct gpu_group *group)
{
    return !part->gpus || strcmp(part->gpu_model, group->gpu_type->model.words) == 0;
}

enum share {
    SHARE_FULL = 1,
    SHARE_HALF = 2 /* the least that default jobs start with */
};

/* What some of a part's GPUs come to in a bank, with their share of the cores and memory. */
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

struct debt {
    const struct reserved_part *booked;
    int64_t gpus;
};

typedef VEC(struct debt) debts;

/* Frees them. Each GPU that their people still use at that time counts towards one. */
static struct amount unpaid(const struct fit_query *query, const struct gpu_group *group,
                            debts *all, int64_t time_us, enum share share)
{
    struct amount sum = {0};
    const struct run *run;

    DL_FOREACH (all->len ? group->node->runs : NULL, run) {
        const struct allocation *here = run_allocation_on(run, group->node);
        int64_t left = whole_gpus(here->amount.milligpus);

        if (run_is_over(run, query->now_us, time_us))
            continue;
        VEC_EACH (debt, *all) {
            int64_t paid = MIN(debt->gpus, left);

            if (paid && is_of_group(debt->booked->part, here->group) &&
                admits(debt->booked->reservation, query, run->job->submission->user)) {
                debt->gpus -= paid;
                left -= paid;
            }
        }
    }
    VEC_EACH (debt, *all)
        sum = amount_plus(sum, amount_of(debt->booked->part, debt->gpus, share, group));
    VEC_FREE(*all);
    return sum;
}

/* The most at any moment of the job's run, which is its start or a booking's. */
static struct amount withhold(const struct fit_query *query, const struct gpu_group *group,
                              int64_t start_us, int64_t runs_at_us)
{
    struct amount most = {0};

    VEC_EACH (first, group->node->reservations) {
        debts all = {0};

        if (!reservation_excludes(first->reservation, query, group, start_us))
            continue;
        VEC_EACH (booked, group->node->reservations)
            if (holds_at(booked->reservation, MAX(first->reservation->start_us, start_us)) &&
                !admits(booked->reservation, query, query->user))
                VEC_PUSH(all, (struct debt){booked, booked->part->gpus});
        most = amount_most(most, unpaid(query, group, &all, runs_at_us, SHARE_HALF));
    }
    return most;
}

struct amount reservations_withhold(const struct fit_query *query, const struct gpu_group *group,
                                    int64_t start_us)
{
    return withhold(query, group, start_us, start_us);
}

struct amount reservations_withhold_whole(const struct fit_query *query,
                                          const struct gpu_group *group)
{
    return withhold(query, group, query->now_us, NEVER_US);
}

struct amount reservations_grant(const struct fit_query *query, const struct gpu_group *group,
                                 const struct user *other)
{
    debts all = {0};

    if (!query->has_reservation)
        return (struct amount){0};
    VEC_EACH (booked, group->node->reservations)
        if (reservation_holds_for(booked->reservation, query) &&
            !admits(booked->reservation, query, other))
            VEC_PUSH(all, (struct debt){booked, booked->part->gpus});
    return unpaid(query, group, &all, query->now_us, SHARE_FULL);
}

static void refile(struct core *core)
{
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        node->reservations.len = 0;
    VEC_EACH (reservation, core->reservations) {
        for (size_t i = 0; i < reservation->terms->n_nodes; i++) {
            struct node *node = cluster_node(&core->cluster, reservation->terms->nodes[i]->node_id);

            if (node)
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
    refile(core);
}

bool reservations_drop(struct core *core, const char *name)
{
    for (size_t i = 0; i < core->reservations.len; i++) {
        if (strcmp(core->reservations.items[i].terms->name, name) != 0)
            continue;
        arena_free(&core->reservations.items[i].arena);
        VEC_DROP(core->reservations, i);
        refile(core);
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

static bool overlap(const Reservation *a, const Reservation *b)
{
    return a->start_us < b->end_us && b->start_us < a->end_us;
}

/* Two bookings of a whole node would keep each other's people out. Maintenance is meant to. */
static bool can_have_whole(const struct node *node, const Reservation *wanted, struct error *error)
{
    VEC_EACH (booked, node->reservations)
        if (*wanted->users && overlap(booked->reservation, wanted))
            return FAIL(
                error,
                "node %s is in reservation %s for some of that period; see 'gpool reservations'",
                node->name, booked->reservation->name);
    return true;
}

/* Of the bank's GPUs, those that no other booking has in that period. */
static int64_t unbooked_gpus(const struct gpu_group *group, const Reservation *wanted)
{
    int64_t gpus = whole_gpus(group->milligpus);

    VEC_EACH (booked, group->node->reservations)
        if (overlap(booked->reservation, wanted))
            gpus -= whole_gpus(
                amount_of(booked->part, booked->part->gpus, SHARE_FULL, group).milligpus);
    return MAX(gpus, 0);
}

/* Of those, the ones that no running job may still have at its start. */
static int64_t surely_free_gpus(const struct gpu_group *group, const Reservation *wanted)
{
    int64_t gpus = unbooked_gpus(group, wanted) - whole_gpus(group->foreign_milligpus);
    const struct run *run;

    DL_FOREACH (group->node->runs, run)
        if (run->limit_us > wanted->start_us)
            gpus -= whole_gpus(run_holds_in(run, group).milligpus);
    return group->node->open ? gpus : -1;
}

static void add_part(struct arena *arena, Reservation *reservation, const struct gpu_group *group,
                     int64_t gpus)
{
    ARENA_NEW(arena, ReservedNode, part, RESERVED_NODE__INIT);

    part->node_id = group->node->id;
    part->name = arena_strdup(arena, group->node->name);
    part->gpus = (uint32_t)gpus;
    part->gpu_model = arena_strdup(arena, group->gpu_type->model.words);
    reservation->nodes[reservation->n_nodes++] = part;
}

struct node_choice {
    const struct gpu_group *group;
    int64_t surely_free;
};

static int emptiest_first(const void *a, const void *b)
{
    const struct node_choice *x = a, *y = b;

    return x->surely_free != y->surely_free ? COMPARE(y->surely_free, x->surely_free)
                                            : COMPARE(x->group->node->id, y->group->node->id);
}

static bool is_among(const struct node *node, const char *site, const char *list)
{
    return strcmp(node->site->name, site) == 0 && !node->record->revoked &&
           (!*list || node_list_has(list, node->name) ||
            node_list_has(list, name_split(node->name).name));
}

bool reservations_plan(const struct core *core, struct arena *arena, const char *site,
                       const ReservationRequest *order, Reservation *reservation,
                       struct error *error)
{
    VEC(struct node_choice) choices = {0};
    int64_t lacking = order->gpus;
    bool is_clear = true;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        for (const struct gpu_group *group = node->groups;
             group < node->groups + (order->gpus ? node->gpu_group_count : 1); group++)
            if (is_among(node, site, order->nodes) &&
                gpu_model_matches(order->gpu_model, group->gpu_type->model.words))
                VEC_PUSH(choices,
                         (struct node_choice){
                             group, order->gpus ? surely_free_gpus(group, reservation) : 0});
    if (choices.len)
        qsort(choices.items, choices.len, sizeof(*choices.items), emptiest_first);
    reservation->nodes = ARENA_ARRAY(arena, ReservedNode *, choices.len);
    reservation->n_nodes = 0;
    VEC_EACH (each, choices) {
        int64_t taken = MIN(lacking, unbooked_gpus(each->group, reservation));

        if (taken || !order->gpus)
            add_part(arena, reservation, each->group, taken);
        lacking -= taken;
        is_clear =
            is_clear && (order->gpus || can_have_whole(each->group->node, reservation, error));
    }
    VEC_FREE(choices);
    if (!is_clear)
        return false;
    if (lacking)
        return FAIL(error,
                    "only %u such GPU%s can be had in that period; see 'gpool gpus' and 'gpool "
                    "reservations'",
                    order->gpus - (uint32_t)lacking, plural(order->gpus - (uint64_t)lacking));
    return reservation->n_nodes ||
           FAIL(error, "no node matches '%s' at site %s; see 'gpool nodes'", order->nodes, site);
}
