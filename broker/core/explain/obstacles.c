#include "broker/core/explain/obstacles.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/fit/backfill.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/locality.h"
#include "broker/core/fit/reservations.h"

enum obstacle obstacle_in(const struct ask *ask, const struct bank *bank, struct amount need)
{
    if (!demand_accepts(ask->demand, bank))
        return OBSTACLE_UNWANTED;
    if (!amount_covers(bank_total(bank), need))
        return OBSTACLE_SIZE;
    if (lending_denies_bank(ask, bank) || lending_gpus_left(ask, bank) < need.gpus)
        return OBSTACLE_NOT_LENT;
    if (travel_lacks_directory(ask, bank->node))
        return OBSTACLE_NO_DIRECTORY;
    if (travel_lacks_room(ask, bank->node))
        return OBSTACLE_NO_ROOM;
    if (!bank->node->open || !ask_allows(ask, bank))
        return bank->node->open ? OBSTACLE_BARRED : OBSTACLE_CLOSED;
    if (!amount_covers(bank_usable(bank), need))
        return OBSTACLE_FOREIGN;
    if (amount_covers(ask_room(ask, bank), need))
        return OBSTACLE_NONE;
    if (!amount_covers(bank_free(bank), need))
        return ask_can_await(ask, bank) || !obstacle_booking(ask, bank) ? OBSTACLE_BUSY
                                                                        : OBSTACLE_BOOKED;
    if (!amount_covers(amount_minus(bank_free(bank), bookings_withhold(ask, bank, ask->now_us)),
                       need))
        return OBSTACLE_BOOKED;
    return amount_covers(ask_free(ask, bank), need) ? OBSTACLE_KEPT : OBSTACLE_HEADROOM;
}

const Booking *obstacle_booking(const struct ask *ask, const struct bank *bank)
{
    const Booking *first = NULL;

    VEC_EACH (booked, bank->node->bookings)
        if (booking_excludes(booked->booking, ask, bank, ask->now_us) &&
            (!first || booked->booking->start_us < first->start_us))
            first = booked->booking;
    return first;
}

static const char *amount_text(struct arena *arena, struct amount amount, bool with_gpus)
{
    return arena_printf(arena, "%s%" PRId64 " core%s and %s",
                        with_gpus ? arena_printf(arena, "%" PRId64 " GPU%s, ", amount.gpus,
                                                 plural((uint64_t)amount.gpus))
                                  : "",
                        MAX(amount.cpus, 0), plural((uint64_t)amount.cpus),
                        format_size((uint64_t)MAX(amount.mem_mib, 0)).text);
}

static const char *bar_text(const struct ask *ask, struct arena *arena, const struct bank *bank)
{
    if (ask->only_free && demand_offer(ask->demand, bank->pool)->partition->price)
        return arena_printf(arena, "closed to %s, whose account has no money left",
                            ask->user->name);
    VEC_EACH (bar, ask->user->bars)
        if (bar->node_id == bank->node->id && bar->has_no_account)
            return arena_printf(arena, "closed to %s, who has no account there", ask->user->name);
    return arena_printf(arena, "closed to %s for a while, since it handed back a job of theirs",
                        ask->user->name);
}

const char *obstacle_text(const struct ask *ask, struct arena *arena, enum obstacle obstacle,
                          const struct bank *bank)
{
    static const char *const texts[] = {
        [OBSTACLE_UNWANTED] = "ruled out by its --nodelist, --exclude or --constraint",
        [OBSTACLE_CLOSED] = "unreachable, drained or set aside",
        [OBSTACLE_NO_DIRECTORY] = ("missing its directory, and it sent no files; submit it with "
                                   "--send PATH, or with -D and a directory that is there"),
        [OBSTACLE_FOREIGN] = "in use outside the queue",
        [OBSTACLE_NONE] = "free enough for it",
        [OBSTACLE_KEPT] = "kept for a job ahead, which it would delay"};
    struct amount need = demand_least(ask->demand, bank);
    const Booking *booking = obstacle_booking(ask, bank);

    if (obstacle == OBSTACLE_BOOKED)
        return arena_printf(arena, "reserved (%s, from %s to %s)", booking->name,
                            format_zoned_moment(booking->start_us).text,
                            format_zoned_moment(booking->end_us).text);
    if (obstacle == OBSTACLE_NO_ROOM)
        return arena_printf(arena, "short of disk space for it, and tried again soon (%s)",
                            ask->demand->lack_of_room->text);
    if (obstacle == OBSTACLE_NOT_LENT)
        return lending_describe(arena, ask, bank);
    if (obstacle == OBSTACLE_BARRED)
        return bar_text(ask, arena, bank);
    if (obstacle == OBSTACLE_HEADROOM)
        return arena_printf(
            arena,
            "keeping cores and memory for unused GPUs (%s keeps %s for them, and has %s more free; "
            "the job needs %s)",
            bank->node->name,
            amount_text(arena, headroom_to_leave(ask, bank, (struct amount){0}), false),
            amount_text(arena, ask_free(ask, bank), false), amount_text(arena, need, false));
    if (obstacle == OBSTACLE_KEPT && lending_comes_second(ask->demand->origin, bank->node->site))
        return "kept for that site's own jobs";
    if (texts[obstacle])
        return texts[obstacle];
    return arena_printf(
        arena, "%s (%s has %s%s; it needs %s)", obstacle == OBSTACLE_SIZE ? "too small" : "busy",
        bank->node->name,
        amount_text(arena, obstacle == OBSTACLE_SIZE ? bank_total(bank) : bank_free(bank),
                    need.gpus),
        obstacle == OBSTACLE_SIZE ? "" : " free", amount_text(arena, need, need.gpus));
}

const char *obstacles_describe(const struct ask *ask, const struct offer *offer, bool names_site,
                               struct arena *arena, int64_t *soonest_us)
{
    const struct bank *examples[OBSTACLE_KINDS] = {0};
    uint32_t counts[OBSTACLE_KINDS] = {0};
    struct buffer line = {0};

    TREE_EACH (bank, &offer->pool->banks, struct bank, in_pool) {
        enum obstacle obstacle = obstacle_in(ask, bank, demand_least(ask->demand, bank));
        int64_t start_us = obstacle >= OBSTACLE_BOOKED ? reserve_soonest_us(ask, bank) : NEVER_US;

        *soonest_us = MIN(*soonest_us, start_us);
        if (!counts[obstacle]++ || bank->free_gpus > examples[obstacle]->free_gpus)
            examples[obstacle] = bank;
    }
    for (int obstacle = OBSTACLE_KINDS; obstacle-- > 0;)
        if (counts[obstacle])
            buffer_printf(&line, "%s%u node%s %s", line.len ? "; " : "", counts[obstacle],
                          counts[obstacle] == 1 ? " is" : "s are",
                          obstacle_text(ask, arena, obstacle, examples[obstacle]));

    const char *text =
        !line.len ? NULL
                  : arena_printf(arena, "%s%s%s: %s.",
                                 *offer->partition->name               ? offer->partition->name
                                 : offer->pool->kind == POOL_GPUS      ? offer->pool->model.words
                                 : offer->pool->kind == POOL_GPU_HOSTS ? "Nodes with GPUs"
                                                                       : "Nodes without GPUs",
                                 names_site ? " at site " : "",
                                 names_site ? offer->pool->site->name : "", line.data);

    buffer_free(&line);
    return text;
}
