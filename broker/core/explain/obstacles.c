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

enum obstacle obstacle_in(const struct fit_query *query, const struct gpu_group *group,
                          struct amount need)
{
    if (!request_accepts(query->request, group))
        return OBSTACLE_UNWANTED;
    if (!amount_covers(gpu_group_total(group), need))
        return OBSTACLE_SIZE;
    if (lending_denies_group(query, group) ||
        lending_gpus_left(query, group) < whole_gpus(need.milligpus))
        return OBSTACLE_NOT_LENT;
    if (locality_lacks_directory(query, group->node))
        return OBSTACLE_NO_DIRECTORY;
    if (locality_lacks_room(query, group->node))
        return OBSTACLE_NO_ROOM;
    if (!group->node->open || !fit_query_allows(query, group))
        return group->node->open ? OBSTACLE_PASSED_OVER : OBSTACLE_CLOSED;
    if (!amount_covers(gpu_group_usable(group), need))
        return OBSTACLE_FOREIGN;
    if (amount_covers(fit_query_room(query, group), need))
        return OBSTACLE_NONE;
    if (!amount_covers(gpu_group_free(group), need))
        return fit_query_can_await(query, group) || !obstacle_reservation(query, group)
                   ? OBSTACLE_BUSY
                   : OBSTACLE_BOOKED;
    if (!amount_covers(
            amount_minus(gpu_group_free(group), reservations_withhold(query, group, query->now_us)),
            need))
        return OBSTACLE_BOOKED;
    return amount_covers(fit_query_free(query, group), need) ? OBSTACLE_KEPT : OBSTACLE_HEADROOM;
}

const Reservation *obstacle_reservation(const struct fit_query *query,
                                        const struct gpu_group *group)
{
    const Reservation *first = NULL;

    VEC_EACH (booked, group->node->reservations)
        if (reservation_excludes(booked->reservation, query, group, query->now_us) &&
            (!first || booked->reservation->start_us < first->start_us))
            first = booked->reservation;
    return first;
}

static const char *amount_text(struct arena *arena, struct amount amount, bool with_gpus)
{
    return arena_printf(arena, "%s%" PRId64 " core%s and %s of memory",
                        with_gpus ? arena_printf(arena, "%" PRId64 " GPU%s, ",
                                                 whole_gpus(amount.milligpus),
                                                 plural((uint64_t)whole_gpus(amount.milligpus)))
                                  : "",
                        MAX(amount.cpus, 0), plural((uint64_t)amount.cpus),
                        format_size((uint64_t)MAX(amount.mem_mib, 0)).text);
}

static const char *exclusion_text(const struct fit_query *query, struct arena *arena,
                                  const struct gpu_group *group)
{
    if (query->only_free && request_candidate(query->request, group->gpu_type)->partition->price)
        return arena_printf(arena, "closed to %s, whose account has no money left",
                            query->user->name);
    VEC_EACH (exclusion, query->user->exclusions)
        if (exclusion->node_id == group->node->id && exclusion->has_no_account)
            return arena_printf(arena, "closed to %s, who has no account there", query->user->name);
    return arena_printf(arena, "closed to %s for a while, after failing to start one of their jobs",
                        query->user->name);
}

const char *obstacle_text(const struct fit_query *query, struct arena *arena,
                          enum obstacle obstacle, const struct gpu_group *group)
{
    static const char *const texts[] = {
        [OBSTACLE_UNWANTED] = "ruled out by the job's --nodelist, --exclude or --constraint",
        [OBSTACLE_SIZE] = "too small",
        [OBSTACLE_NO_DIRECTORY] = ("missing the job's directory (submit it again with --send PATH, "
                                   "or with -D and a directory that exists there)"),
        [OBSTACLE_NO_ROOM] = "short of disk space for the job, and will be tried again soon",
        [OBSTACLE_CLOSED] = "not taking jobs",
        [OBSTACLE_FOREIGN] = "in use by programs that gpool did not start",
        [OBSTACLE_BOOKED] = "reserved",
        [OBSTACLE_BUSY] = "busy",
        [OBSTACLE_HEADROOM] = "keeping cores and memory for unused GPUs",
        [OBSTACLE_KEPT] = "held for a job ahead in the queue, which this one would delay",
        [OBSTACLE_NONE] = "able to start the job now"};

    if (obstacle == OBSTACLE_NOT_LENT)
        return lending_describe(arena, query, group);
    if (obstacle == OBSTACLE_PASSED_OVER)
        return exclusion_text(query, arena, group);
    if (obstacle == OBSTACLE_KEPT &&
        lending_comes_second(query->request->origin, group->node->site))
        return "held for that site's own jobs";
    return texts[obstacle];
}

static const char *closed_state(const struct node *node)
{
    if (!node->reachable)
        return "unreachable";
    return *node->record->drained_by ? "drained" : "set aside, and 'gpool nodes' says why";
}

/* Returns the figures behind the obstacle on this group's node, or NULL if it has none. */
static const char *obstacle_detail(const struct fit_query *query, struct arena *arena,
                                   enum obstacle obstacle, const struct gpu_group *group)
{
    struct amount need = request_least(query->request, group);
    const char *node = group->node->name, *needed = amount_text(arena, need, need.milligpus);
    const Reservation *reservation = obstacle_reservation(query, group);

    switch (obstacle) {
    case OBSTACLE_SIZE:
        return arena_printf(arena, "%s has %s, and the job needs %s", node,
                            amount_text(arena, gpu_group_total(group), need.milligpus), needed);
    case OBSTACLE_NO_ROOM:
        return query->request->lack_of_room->text;
    case OBSTACLE_CLOSED:
        return arena_printf(arena, "%s is %s", node, closed_state(group->node));
    case OBSTACLE_BOOKED:
        return arena_printf(arena, "reservation %s lasts from %s to %s", reservation->name,
                            format_zoned_moment(reservation->start_us).text,
                            format_zoned_moment(reservation->end_us).text);
    case OBSTACLE_BUSY:
        return arena_printf(arena, "%s has %s free, and the job needs %s", node,
                            amount_text(arena, gpu_group_free(group), need.milligpus), needed);
    case OBSTACLE_HEADROOM:
        return arena_printf(
            arena, "%s keeps %s for them, which leaves %s, and the job needs %s", node,
            amount_text(arena, headroom_to_leave(query, group, (struct amount){0}), false),
            amount_text(arena, fit_query_free(query, group), false), needed);
    default:
        return NULL;
    }
}

static const char *candidate_label(const struct candidate *candidate, struct arena *arena)
{
    if (*candidate->partition->name)
        return arena_printf(arena, "Partition %s", candidate->partition->name);
    if (candidate->gpu_type->kind == GPU_TYPE_GPUS)
        return arena_printf(arena, "%s GPUs", candidate->gpu_type->model.words);
    return candidate->gpu_type->kind == GPU_TYPE_GPU_HOSTS ? "Nodes with GPUs"
                                                           : "Nodes without GPUs";
}

const char *obstacles_describe(const struct fit_query *query, const struct candidate *candidate,
                               bool names_site, struct arena *arena, int64_t *soonest_us)
{
    const struct gpu_group *examples[OBSTACLE_KINDS] = {0};
    uint32_t counts[OBSTACLE_KINDS] = {0};
    struct buffer line = {0};

    TREE_EACH (group, &candidate->gpu_type->groups, struct gpu_group, in_gpu_type) {
        enum obstacle obstacle = obstacle_in(query, group, request_least(query->request, group));
        int64_t start_us =
            obstacle >= OBSTACLE_BOOKED ? backfill_soonest_us(query, group) : NEVER_US;

        *soonest_us = MIN(*soonest_us, start_us);
        if (!counts[obstacle]++ || group->free_milligpus > examples[obstacle]->free_milligpus)
            examples[obstacle] = group;
    }
    for (int obstacle = OBSTACLE_KINDS; obstacle-- > 0;) {
        if (!counts[obstacle])
            continue;

        const char *detail = obstacle_detail(query, arena, obstacle, examples[obstacle]);

        buffer_printf(&line, "%s%u node%s %s", line.len ? "; " : "", counts[obstacle],
                      counts[obstacle] == 1 ? " is" : "s are",
                      obstacle_text(query, arena, obstacle, examples[obstacle]));
        if (detail)
            buffer_printf(&line, " (%s%s)", counts[obstacle] > 1 ? "for example, " : "", detail);
    }

    const char *text =
        !line.len ? NULL
                  : arena_printf(arena, "%s%s%s: %s.", candidate_label(candidate, arena),
                                 names_site ? " at site " : "",
                                 names_site ? candidate->gpu_type->site->name : "", line.data);

    buffer_free(&line);
    return text;
}
