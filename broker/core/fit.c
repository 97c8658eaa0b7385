#include "broker/core/fit.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/units.h"

bool ask_allows(const struct ask *ask, const struct bank *bank)
{
    if (ask->barred)
        VEC_EACH (bar, ask->barred->bars)
            if (bar->node_id == bank->node->id)
                return false;
    return amount_covers(bank_total(bank), demand_least(ask->demand, bank->node));
}

bool ask_can_await(const struct ask *ask, const struct bank *bank)
{
    return bank->node->open && bank_usable(bank).gpus >= ask->demand->wanted->gpus &&
           ask_allows(ask, bank);
}

static bool outlasts(const struct ask *ask, const struct bank *reserved)
{
    return reserved->reservation.active && ask->end_us > reserved->reservation.until_us;
}

static struct amount room_in(const struct ask *ask, const struct bank *bank)
{
    const struct node *node = bank->node;
    struct amount room = bank_free(bank);

    for (const struct bank *other = node->banks; other < node->banks + node->bank_count; other++) {
        struct amount spare = other->reservation.spare;

        /* A node's banks share its cores and memory, but not their GPUs. */
        if (other != bank)
            spare.gpus = room.gpus;
        if (outlasts(ask, other))
            room = amount_least(room, spare);
    }
    return room;
}

bool fit_now(const struct ask *ask, const struct pool *pool, struct spot *spot)
{
    int64_t least_cpus = MAX(ask->demand->wanted->cpus, 1);
    struct bank *bank = pool_seek(pool, ask->demand->wanted->gpus, least_cpus);

    while (bank) {
        if (bank->free_cpus < least_cpus) {
            bank = pool_seek(pool, bank->free_gpus, least_cpus);
            continue;
        }

        struct amount room = room_in(ask, bank);

        if (amount_covers(room, demand_least(ask->demand, bank->node)) && ask_allows(ask, bank)) {
            *spot = (struct spot){bank, amount_least(room, demand_full(ask->demand, bank->node))};
            return true;
        }
        bank = TREE_ITEM(tree_next(&bank->in_open), struct bank, in_open);
    }
    return false;
}

static void take(const struct ask *ask, struct bank *bank, struct amount amount)
{
    struct node *node = bank->node;

    bank_take(bank, amount);
    for (struct bank *other = node->banks; other < node->banks + node->bank_count; other++) {
        struct amount used = {other == bank ? amount.gpus : 0, amount.cpus, amount.mem_mib};

        if (outlasts(ask, other))
            other->reservation.spare = amount_minus(other->reservation.spare, used);
    }
}

void spot_take(const struct ask *ask, const struct spot *spot)
{
    take(ask, spot->bank, spot->amount);
}

void spot_return(const struct ask *ask, const struct spot *spot)
{
    take(ask, spot->bank, amount_minus((struct amount){0}, spot->amount));
}

bool fit_ever(const struct ask *ask, bool as_it_is)
{
    VEC_EACH (offer, ask->demand->offers)
        TREE_EACH (bank, &offer->pool->banks, struct bank, in_pool)
            if (as_it_is ? ask_can_await(ask, bank) : ask_allows(ask, bank))
                return true;
    return false;
}

static int64_t thousandths_met(int64_t have, int64_t need)
{
    return have >= need ? 1000 : 999 * have / need;
}

static const struct bank *nearest_bank(const struct demand *demand)
{
    const Resources *wanted = demand->wanted;
    const struct bank *nearest = NULL;
    int64_t best = 0;

    VEC_EACH (offer, demand->offers) {
        TREE_EACH (bank, &offer->pool->banks, struct bank, in_pool) {
            struct amount total = bank_total(bank);
            int64_t met = thousandths_met(total.gpus, wanted->gpus) +
                          thousandths_met(total.cpus, wanted->cpus) +
                          thousandths_met(total.mem_mib, (int64_t)wanted->mem_mib);

            if (!nearest || met > best || (met == best && total.gpus > nearest->gpus)) {
                best = met;
                nearest = bank;
            }
        }
    }
    return nearest;
}

static void explain_missing_type(const struct cluster *cluster, const Resources *wanted,
                                 struct error *error)
{
    struct buffer asked = {0}, present = {0};

    if (*wanted->gpu_model)
        buffer_printf(&asked, " of model '%s'", wanted->gpu_model);
    if (*wanted->partition)
        buffer_printf(&asked, " in partition '%s'", wanted->partition);
    if (wanted->gpu_mem_mib)
        buffer_printf(&asked, " with %s of memory", format_size(wanted->gpu_mem_mib).text);
    VEC_EACH (pool, cluster->pools)
        if (tree_size(&(*pool)->banks))
            buffer_printf(&present, "%s%s (%s)", present.len ? ", " : "", (*pool)->model.words,
                          (*pool)->nominal_mib ? format_size((*pool)->nominal_mib).text
                                               : "memory unknown");
    if (present.len)
        error_set(error, "no node has a GPU%s; ask for one that the grid has: %s",
                  buffer_text(&asked), present.data);
    else
        error_set(error, "no node has a GPU; ask for none, or see 'gpool nodes' for the cause");
    buffer_free(&asked);
    buffer_free(&present);
}

void fit_explain(const struct cluster *cluster, const struct demand *demand, struct error *error)
{
    const Resources *wanted = demand->wanted;
    const struct bank *nearest = nearest_bank(demand);
    struct buffer asked = {0}, offered = {0};

    if (!nearest) {
        explain_missing_type(cluster, wanted, error);
        return;
    }

    struct amount total = bank_total(nearest);

    if (wanted->gpus) {
        buffer_printf(&asked, ", %u GPU%s", wanted->gpus, plural(wanted->gpus));
        buffer_printf(&offered, "%" PRId64 " GPU%s (%s), ", total.gpus,
                      plural((uint64_t)total.gpus), nearest->pool->model.words);
    }
    if (wanted->cpus)
        buffer_printf(&asked, ", %u core%s", wanted->cpus, plural(wanted->cpus));
    if (wanted->mem_mib)
        buffer_printf(&asked, ", %s of memory", format_size(wanted->mem_mib).text);
    error_set(error,
              "no node can ever hold %s (a job runs on one node); the largest that would fit is "
              "%s%" PRId64 " core%s and %s of memory, on %s",
              asked.len ? asked.data + 2 : "this job", buffer_text(&offered), total.cpus,
              plural((uint64_t)total.cpus), format_size((uint64_t)total.mem_mib).text,
              nearest->node->name);
    for (size_t i = 0; wanted->gpus && i < nearest->node->inventory->n_gpus; i++)
        if (!nearest->node->devices[i].bank)
            error_set(error, "%s, whose GPU %zu is faulty just now", error->text, i);
    buffer_free(&asked);
    buffer_free(&offered);
}
