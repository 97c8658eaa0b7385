#include "broker/core/fit/reservations.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/parse/units.h"
#include "broker/core/jobs/lifecycle.h"
#include "proto/model/codec.h"
#include "proto/model/names.h"

static bool admits(const Booking *booking, const struct ask *ask, const struct user *user)
{
    return user && rules_list_admits(ask->rules, booking->users, user->name);
}

static bool holds_at(const Booking *booking, int64_t time_us)
{
    return booking->start_us <= time_us && time_us < booking->end_us;
}

bool booking_holds_for(const Booking *booking, const struct ask *ask)
{
    return holds_at(booking, ask->now_us) && admits(booking, ask, ask->user);
}

bool booking_excludes(const Booking *booking, const struct ask *ask, const struct bank *bank,
                      int64_t start_us)
{
    return ask->user && booking->end_us > start_us &&
           ask_limit_us(ask, bank) - ask->now_us > booking->start_us - start_us &&
           !admits(booking, ask, ask->user);
}

static bool is_of_bank(const BookedNode *part, const struct bank *bank)
{
    return !part->gpus || strcmp(part->gpu_model, bank->pool->model.words) == 0;
}

enum share {
    SHARE_FULL = 1,
    SHARE_HALF = 2 /* the least that default jobs start with */
};

/* What some of a part's GPUs come to in a bank, with their share of the cores and memory. */
static struct amount amount_of(const BookedNode *part, int64_t gpus, enum share share,
                               const struct bank *bank)
{
    struct amount total = bank_total(bank);
    int64_t shares = share * MAX((int64_t)bank->node->inventory->n_gpus, 1);

    if (!part->gpus)
        return total;
    return (struct amount){is_of_bank(part, bank) ? gpus : 0, MAX(total.cpus * gpus / shares, gpus),
                           total.mem_mib * gpus / shares};
}

struct debt {
    const struct booked *booked;
    int64_t gpus;
};

typedef VEC(struct debt) debts;

/* Frees them. Each GPU that their people still use at that time counts towards one. */
static struct amount unpaid(const struct ask *ask, const struct bank *bank, debts *all,
                            int64_t time_us, enum share share)
{
    struct amount sum = {0};
    const struct run *run;

    DL_FOREACH (all->len ? bank->node->runs : NULL, run) {
        int64_t left = run->held.gpus;

        if (!run->bank || run_is_over(run, ask->now_us, time_us))
            continue;
        VEC_EACH (debt, *all) {
            int64_t paid = MIN(debt->gpus, left);

            if (paid && is_of_bank(debt->booked->part, run->bank) &&
                admits(debt->booked->booking, ask, run->job->submission->user)) {
                debt->gpus -= paid;
                left -= paid;
            }
        }
    }
    VEC_EACH (debt, *all)
        sum = amount_plus(sum, amount_of(debt->booked->part, debt->gpus, share, bank));
    VEC_FREE(*all);
    return sum;
}

/* The most at any moment of the job's run, which is its start or a booking's. */
static struct amount withhold(const struct ask *ask, const struct bank *bank, int64_t start_us,
                              int64_t runs_at_us)
{
    struct amount most = {0};

    VEC_EACH (first, bank->node->bookings) {
        debts all = {0};

        if (!booking_excludes(first->booking, ask, bank, start_us))
            continue;
        VEC_EACH (booked, bank->node->bookings)
            if (holds_at(booked->booking, MAX(first->booking->start_us, start_us)) &&
                !admits(booked->booking, ask, ask->user))
                VEC_PUSH(all, (struct debt){booked, booked->part->gpus});
        most = amount_most(most, unpaid(ask, bank, &all, runs_at_us, SHARE_HALF));
    }
    return most;
}

struct amount bookings_withhold(const struct ask *ask, const struct bank *bank, int64_t start_us)
{
    return withhold(ask, bank, start_us, start_us);
}

struct amount bookings_withhold_whole(const struct ask *ask, const struct bank *bank)
{
    return withhold(ask, bank, ask->now_us, NEVER_US);
}

struct amount bookings_grant(const struct ask *ask, const struct bank *bank,
                             const struct user *other)
{
    debts all = {0};

    if (!ask->has_booking)
        return (struct amount){0};
    VEC_EACH (booked, bank->node->bookings)
        if (booking_holds_for(booked->booking, ask) && !admits(booked->booking, ask, other))
            VEC_PUSH(all, (struct debt){booked, booked->part->gpus});
    return unpaid(ask, bank, &all, ask->now_us, SHARE_FULL);
}

static void refile(struct core *core)
{
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        node->bookings.len = 0;
    VEC_EACH (booking, core->bookings) {
        for (size_t i = 0; i < booking->terms->n_nodes; i++) {
            struct node *node = cluster_node(&core->cluster, booking->terms->nodes[i]->node_id);

            if (node)
                VEC_PUSH(node->bookings, (struct booked){booking->terms, booking->terms->nodes[i]});
        }
    }
    core->changed = true;
}

void core_add_booking(struct core *core, const Booking *terms)
{
    struct booking booking = {0};

    booking.terms = codec_clone(&booking.arena, terms);
    VEC_PUSH(core->bookings, booking);
    refile(core);
}

bool core_drop_booking(struct core *core, const char *name)
{
    for (size_t i = 0; i < core->bookings.len; i++) {
        if (strcmp(core->bookings.items[i].terms->name, name) != 0)
            continue;
        arena_free(&core->bookings.items[i].arena);
        VEC_DROP(core->bookings, i);
        refile(core);
        return true;
    }
    return false;
}

int64_t bookings_next_change_us(const struct core *core, int64_t now_us)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (booking, core->bookings)
        if (booking->terms->end_us > now_us)
            next_us = MIN(next_us, booking->terms->start_us > now_us ? booking->terms->start_us
                                                                     : booking->terms->end_us);
    return next_us;
}

static bool overlap(const Booking *a, const Booking *b)
{
    return a->start_us < b->end_us && b->start_us < a->end_us;
}

/* Two bookings of a whole node would keep each other's people out. Maintenance is meant to. */
static bool can_have_whole(const struct node *node, const Booking *wanted, struct error *error)
{
    VEC_EACH (booked, node->bookings)
        if (*wanted->users && overlap(booked->booking, wanted))
            return FAIL(
                error,
                "node %s is in reservation %s for some of that period; see 'gpool reservations'",
                node->name, booked->booking->name);
    return true;
}

/* Of the bank's GPUs, those that no other booking has in that period. */
static int64_t unbooked_gpus(const struct bank *bank, const Booking *wanted)
{
    int64_t gpus = bank->gpus;

    VEC_EACH (booked, bank->node->bookings)
        if (overlap(booked->booking, wanted))
            gpus -= amount_of(booked->part, booked->part->gpus, SHARE_FULL, bank).gpus;
    return MAX(gpus, 0);
}

/* Of those, the ones that no running job may still have at its start. */
static int64_t surely_free_gpus(const struct bank *bank, const Booking *wanted)
{
    int64_t gpus = unbooked_gpus(bank, wanted) - bank->foreign_gpus;
    const struct run *run;

    DL_FOREACH (bank->node->runs, run)
        if (run->limit_us > wanted->start_us)
            gpus -= run_holds_in(run, bank).gpus;
    return bank->node->open ? gpus : -1;
}

static void add_part(struct arena *arena, Booking *booking, const struct bank *bank, int64_t gpus)
{
    ARENA_NEW(arena, BookedNode, part, BOOKED_NODE__INIT);

    part->node_id = bank->node->id;
    part->name = arena_strdup(arena, bank->node->name);
    part->gpus = (uint32_t)gpus;
    part->gpu_model = arena_strdup(arena, bank->pool->model.words);
    booking->nodes[booking->n_nodes++] = part;
}

struct candidate {
    const struct bank *bank;
    int64_t surely_free;
};

static int emptiest_first(const void *a, const void *b)
{
    const struct candidate *x = a, *y = b;

    return x->surely_free != y->surely_free ? COMPARE(y->surely_free, x->surely_free)
                                            : COMPARE(x->bank->node->id, y->bank->node->id);
}

static bool is_among(const struct node *node, const char *site, const char *list)
{
    return strcmp(node->site->name, site) == 0 && !node->record->revoked &&
           (!*list || node_list_has(list, node->name) ||
            node_list_has(list, name_split(node->name).name));
}

bool core_plan_booking(const struct core *core, struct arena *arena, const char *site,
                       const BookingOrder *order, Booking *booking, struct error *error)
{
    VEC(struct candidate) candidates = {0};
    int64_t lacking = order->gpus;
    bool is_clear = true;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        for (const struct bank *bank = node->banks;
             bank < node->banks + (order->gpus ? node->bank_count : 1); bank++)
            if (is_among(node, site, order->nodes) &&
                gpu_model_matches(order->gpu_model, bank->pool->model.words))
                VEC_PUSH(candidates, (struct candidate){
                                         bank, order->gpus ? surely_free_gpus(bank, booking) : 0});
    if (candidates.len)
        qsort(candidates.items, candidates.len, sizeof(*candidates.items), emptiest_first);
    booking->nodes = ARENA_ARRAY(arena, BookedNode *, candidates.len);
    booking->n_nodes = 0;
    VEC_EACH (each, candidates) {
        int64_t taken = MIN(lacking, unbooked_gpus(each->bank, booking));

        if (taken || !order->gpus)
            add_part(arena, booking, each->bank, taken);
        lacking -= taken;
        is_clear = is_clear && (order->gpus || can_have_whole(each->bank->node, booking, error));
    }
    VEC_FREE(candidates);
    if (!is_clear)
        return false;
    if (lacking)
        return FAIL(error,
                    "only %u such GPU%s can be had in that period; see 'gpool gpus' and 'gpool "
                    "reservations'",
                    order->gpus - (uint32_t)lacking, plural(order->gpus - (uint64_t)lacking));
    return booking->n_nodes ||
           FAIL(error, "no node matches '%s' at site %s; see 'gpool nodes'", order->nodes, site);
}
