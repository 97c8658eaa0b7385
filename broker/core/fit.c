#include "broker/core/fit.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "broker/core/bookings.h"
#include "broker/core/forecast.h"
#include "broker/core/lending.h"
#include "broker/core/search/search.h"
#include "broker/core/travel.h"
#include "proto/job_spec.h"

int64_t ask_limit_us(const struct ask *ask, const struct bank *bank)
{
    uint32_t limit_s = demand_offer(ask->demand, bank->pool)->limit_s;

    return limit_s ? ask->now_us + limit_s * SECOND_US : NEVER_US;
}

int64_t ask_expected_end_us(const struct ask *ask, const struct bank *bank)
{
    int64_t limit_us = ask_limit_us(ask, bank);

    return ask->predicted_us ? MIN(ask->now_us + ask->predicted_us, limit_us) : limit_us;
}

bool ask_allows(const struct ask *ask, const struct bank *bank)
{
    if (ask->only_free && demand_offer(ask->demand, bank->pool)->partition->price)
        return false;
    if (ask->barred)
        VEC_EACH (bar, ask->barred->bars)
            if (bar->node_id == bank->node->id && (bar->is_firm || !ask->only_firm_bars))
                return false;
    if (!demand_accepts(ask->demand, bank) || lending_denies_bank(ask, bank) ||
        travel_lacks_directory(ask, bank->node) || travel_lacks_room(ask, bank->node))
        return false;
    return amount_covers(bank_total(bank), demand_least(ask->demand, bank));
}

bool ask_can_await(const struct ask *ask, const struct bank *bank)
{
    return bank->node->open && ask_allows(ask, bank) &&
           lending_gpus_left(ask, bank) >= ask->demand->wanted->gpus &&
           amount_covers(amount_minus(bank_usable(bank), bookings_withhold_whole(ask, bank)),
                         demand_least(ask->demand, bank));
}

static bool outlasts(const struct ask *ask, const struct bank *bank, const struct bank *reserved)
{
    return reserved->reservation.active &&
           ask_expected_end_us(ask, bank) > reserved->reservation.until_us;
}

struct amount ask_room(const struct ask *ask, const struct bank *bank)
{
    const struct node *node = bank->node;
    struct amount room = amount_minus(bank_free(bank), bookings_withhold(ask, bank, ask->now_us));

    room.gpus = MIN(room.gpus, lending_gpus_left(ask, bank));
    if (bank->pool->claimed && ask->rules && ask->rules->backfill == BACKFILL_OFF)
        room = amount_least(room, bookings_grant(ask, bank, bank->pool->claimant));
    for (const struct bank *other = node->banks; other < node->banks + node->bank_count; other++) {
        struct amount spare = amount_plus(other->reservation.spare,
                                          bookings_grant(ask, bank, other->reservation.user));

        /* A node's banks share its cores and memory, but not their GPUs. */
        if (other != bank)
            spare.gpus = room.gpus;
        if (outlasts(ask, bank, other))
            room = amount_least(room, spare);
    }
    return room;
}

static bool fits_in(const struct ask *ask, struct bank *bank, struct spot *spot)
{
    struct amount room = ask_room(ask, bank);

    if (!amount_covers(room, demand_least(ask->demand, bank)) || !ask_allows(ask, bank))
        return false;
    *spot = (struct spot){bank, amount_least(room, demand_full(ask->demand, bank))};
    return true;
}

bool fit_now(const struct ask *ask, const struct pool *pool, struct spot *spot)
{
    enum {
        MOST_COMPARED = 64
    };

    if (ask->only_bank)
        return ask->only_bank->pool == pool && ask->only_bank->node->open &&
               fits_in(ask, ask->only_bank, spot);

    int64_t least_cpus = MAX(ask->demand->wanted->cpus, 1), soonest_us = NEVER_US;
    struct bank *bank = pool_seek(pool, ask->demand->wanted->gpus, least_cpus);
    const struct offer *offer = bank ? demand_offer(ask->demand, pool) : NULL;
    bool is_blind = ask->rules && ask->rules->placement->is_blind;
    int to_compare = MOST_COMPARED;
    struct spot each;

    if (!bank || lending_denies_offer(ask, offer))
        return false;
    while (bank && to_compare) {
        if (bank->free_cpus < least_cpus) {
            bank = pool_seek(pool, bank->free_gpus, least_cpus);
            continue;
        }

        if (fits_in(ask, bank, &each)) {
            int64_t time_us = is_blind ? bank->node->id : forecast_delay_us(ask, offer, bank->node);
            bool may_be_bettered = is_blind || ask->demand->reach->parcel_bytes ||
                                   bank->node->condition->overload_percent;

            if (time_us < soonest_us)
                *spot = each;
            soonest_us = MIN(soonest_us, time_us);
            to_compare = time_us && may_be_bettered ? to_compare - 1 : 0;
        }
        bank = TREE_ITEM(tree_next(&bank->in_open), struct bank, in_open);
    }
    return soonest_us != NEVER_US;
}

/* What is booked for it costs no reservation anything. */
static void move(const struct ask *ask, const struct spot *spot,
                 struct amount (*apply)(struct amount, struct amount))
{
    struct node *node = spot->bank->node;

    bank_take(spot->bank,
              amount_minus((struct amount){0}, apply((struct amount){0}, spot->amount)));
    for (struct bank *other = node->banks; other < node->banks + node->bank_count; other++) {
        if (!outlasts(ask, spot->bank, other))
            continue;

        struct amount used = amount_minus(
            spot->amount,
            amount_least(spot->amount, bookings_grant(ask, spot->bank, other->reservation.user)));

        used.gpus *= other == spot->bank;
        other->reservation.spare = apply(other->reservation.spare, used);
    }
}

void spot_take(const struct ask *ask, const struct spot *spot)
{
    move(ask, spot, amount_minus);
}

void spot_return(const struct ask *ask, const struct spot *spot)
{
    move(ask, spot, amount_plus);
}

static bool fit_ever_in(const struct ask *ask, const struct pool *pool, bool as_it_is)
{
    if (lending_denies_offer(ask, demand_offer(ask->demand, pool)))
        return false;
    TREE_EACH (bank, &pool->banks, struct bank, in_pool)
        if (as_it_is ? ask_can_await(ask, bank) : ask_allows(ask, bank))
            return true;
    return false;
}

bool fit_ever(const struct ask *ask, bool as_it_is)
{
    VEC_EACH (offer, ask->demand->offers)
        if (fit_ever_in(ask, offer->pool, as_it_is))
            return true;
    return false;
}

static int64_t thousandths_met(int64_t have, int64_t need)
{
    return have >= need ? 1000 : 999 * have / need;
}

static const struct bank *nearest_bank(const struct demand *demand, bool only_accepted)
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

            if (only_accepted && !demand_accepts(demand, bank))
                continue;
            if (!nearest || met > best || (met == best && total.gpus > nearest->gpus)) {
                best = met;
                nearest = bank;
            }
        }
    }
    return nearest;
}

static struct error type_label(const struct pool *pool)
{
    uint64_t mib = gpu_advertised_mib(pool->model.words, pool->nominal_mib);
    struct error label;

    error_set(&label, "%s (%s)", pool->model.words, mib ? format_size(mib).text : "memory unknown");
    return label;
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
        if ((*pool)->kind == POOL_GPUS && tree_size(&(*pool)->banks) &&
            !strstr(buffer_text(&present), type_label(*pool).text))
            buffer_printf(&present, "%s%s", present.len ? ", " : "", type_label(*pool).text);
    if (present.len)
        error_set(error, "no node has a GPU%s; ask for one that the grid has: %s",
                  buffer_text(&asked), present.data);
    else
        error_set(error, "no node has a GPU; ask for none, or see 'gpool nodes' for the cause");
    buffer_free(&asked);
    buffer_free(&present);
}

static void explain_choosiness(const Resources *wanted, struct error *error)
{
    const char *const options[][2] = {{"nodelist", wanted->nodes},
                                      {"exclude", wanted->excluded_nodes},
                                      {"constraint", wanted->constraint}};

    error_set(error, "no node of the kind that this job asks for is left by");
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        if (*options[i][1])
            error_set(error, "%s --%s '%.160s'", error->text, options[i][0], options[i][1]);
    error_set(error, "%s; %s", error->text,
              *wanted->constraint
                  ? "a feature is a GPU model of 'gpool gpus', or an alias of 'gpool rules'"
                  : "see 'gpool nodes'");
}

void fit_explain(const struct cluster *cluster, const struct demand *demand, struct error *error)
{
    const Resources *wanted = demand->wanted;
    const struct bank *nearest = nearest_bank(demand, true);
    struct buffer asked = {0}, offered = {0};
    bool is_stranger = *wanted->partition && !rules_partition(cluster->rules, wanted->partition) &&
                       !rules_alias(cluster->rules, ALIAS_PARTITION, wanted->partition) &&
                       strcasecmp(wanted->partition, ANY_PARTITION) != 0;

    if (!nearest && nearest_bank(demand, false)) {
        explain_choosiness(wanted, error);
        return;
    }
    if (!nearest && demand->obstacle) {
        error_set(error, "%s", demand->obstacle);
        return;
    }
    if (!nearest && demand->reach->n_sites && cluster->sites.all.len > 1) {
        error_set(error,
                  "site %s%s has no node of the kind that this job asks for; see 'gpool nodes'",
                  demand->reach->sites[0],
                  demand->reach->n_sites > 1 ? ", like the others that it names," : "");
        return;
    }
    if (!nearest && is_stranger && cluster->rules->partitions.len) {
        error_set(error, "there is no partition '%s' that has such a node; the grid has",
                  wanted->partition);
        VEC_EACH (partition, cluster->rules->partitions)
            error_set(error, "%s%s %s", error->text,
                      partition == cluster->rules->partitions.items ? "" : ",", partition->name);
        return;
    }
    if (!nearest) {
        explain_missing_type(cluster, wanted, error);
        if (is_stranger)
            error_set(error, "%s; an operator can give an old partition an alias", error->text);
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
