#include "broker/core/fit/fit.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/locality.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/search/search.h"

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
           amount_covers(
               amount_minus(bank_usable(bank), amount_most(bookings_withhold_whole(ask, bank),
                                                           headroom_when_empty(ask, bank))),
               demand_least(ask->demand, bank));
}

static bool outlasts(const struct ask *ask, const struct bank *bank, const struct bank *reserved)
{
    return reserved->reservation.active &&
           ask_expected_end_us(ask, bank) > reserved->reservation.until_us;
}

/* Booked GPUs are among the unused ones, so the two amounts overlap. */
struct amount ask_must_leave(const struct ask *ask, const struct bank *bank, int64_t start_us,
                             struct amount growth)
{
    return amount_most(bookings_withhold(ask, bank, start_us),
                       headroom_to_leave(ask, bank, growth));
}

struct amount ask_free(const struct ask *ask, const struct bank *bank)
{
    return amount_minus(bank_free(bank),
                        ask_must_leave(ask, bank, ask->now_us, (struct amount){0}));
}

/* Jobs with GPUs use up the headroom first, and what they overdraw comes out of the spare. */
static struct amount spare_for(const struct ask *ask, const struct reservation *reservation)
{
    return amount_plus(reservation->spare,
                       ask->demand->wanted->gpus
                           ? reservation->headroom
                           : amount_least(reservation->headroom, (struct amount){0}));
}

struct amount ask_room(const struct ask *ask, const struct bank *bank)
{
    const struct node *node = bank->node;
    struct amount room = ask_free(ask, bank);

    room.gpus = MIN(room.gpus, lending_gpus_left(ask, bank));
    if (bank->pool->claimed && ask->rules && ask->rules->backfill == BACKFILL_OFF)
        room = amount_least(room, bookings_grant(ask, bank, bank->pool->claimant));
    for (const struct bank *other = node->banks; other < node->banks + node->bank_count; other++) {
        struct amount spare = amount_plus(spare_for(ask, &other->reservation),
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
    *spot = (struct spot){bank, headroom_size_job(ask, bank, room)};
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
    bool by_spare = ask->headroom == HEADROOM_ALL_GPUS && pool->keeps_roomy;
    struct bank *bank = by_spare ? pool_seek_roomy(pool, least_cpus)
                                 : pool_seek(pool, ask->demand->wanted->gpus, least_cpus);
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
        bank = by_spare ? TREE_ITEM(tree_next(&bank->in_roomy), struct bank, in_roomy)
                        : TREE_ITEM(tree_next(&bank->in_open), struct bank, in_open);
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

        struct amount *source =
            spot->amount.gpus ? &other->reservation.headroom : &other->reservation.spare;

        used.gpus *= other == spot->bank;
        *source = apply(*source, used);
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
