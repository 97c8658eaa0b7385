#include "broker/core/explain/obstacles.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/fit/backfill.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/reservations.h"

enum obstacle obstacle_in(const struct fit_query *query, const struct gpu_group *group,
                          struct amount need)
{
    enum obstacle obstacle = node_filter(query, group);

    /* `need` can be more than the least that the filter tests, when it stands for several jobs. */
    if (!amount_covers(gpu_group_total(group), need))
        obstacle = MIN(obstacle, OBSTACLE_SIZE);
    if (obstacle > OBSTACLE_NOT_LENT &&
        lending_gpus_left(query, group) < whole_gpus(need.milligpus))
        return OBSTACLE_NOT_LENT;
    if (obstacle > OBSTACLE_CLOSED && !group->node->open)
        return OBSTACLE_CLOSED;
    if (obstacle != OBSTACLE_NONE)
        return obstacle;
    if (!amount_covers(gpu_group_usable(group), need))
        return OBSTACLE_FOREIGN;
    if (amount_covers(fit_room(query, group), need))
        return OBSTACLE_NONE;
    if (!amount_covers(gpu_group_free(group), need))
        return fit_can_wait_for(query, group) || !obstacle_reservation(query, group)
                   ? OBSTACLE_BUSY
                   : OBSTACLE_RESERVED;
    if (!amount_covers(amount_minus(gpu_group_free(group),
                                    reservations_for_others(query, group, query->now_us)),
                       need))
        return OBSTACLE_RESERVED;
    return amount_covers(fit_free_amount(query, group), need) ? OBSTACLE_HELD : OBSTACLE_HEADROOM;
}

struct fit_query obstacles_query(const struct fit_query *query, const struct candidate *candidate)
{
    return fit_query_limit_on(query, candidate) == LIMIT_FUNDS ? *query
                                                               : fit_query_without_limits(*query);
}

const Reservation *obstacle_reservation(const struct fit_query *query,
                                        const struct gpu_group *group)
{
    const Reservation *first = NULL;

    VEC_EACH (reserved, group->node->reservations)
        if (reservation_excludes(reserved->reservation, query, group, query->now_us) &&
            (!first || reserved->reservation->start_us < first->start_us))
            first = reserved->reservation;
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
    VEC_EACH (exclusion, query->user->exclusions)
        if (exclusion->node_id == group->node->id && exclusion->has_no_account)
            return arena_printf(arena, "closed to %s, who has no account there",
                                fit_query_spells(query, query->user->name).text);
    return arena_printf(arena, "closed to %s for a while, after failing to start one of their jobs",
                        fit_query_spells(query, query->user->name).text);
}

/* These texts also appear in listings of nodes and GPUs, so they do not speak of one job. */
static const char *denial_text(struct arena *arena, const struct fit_query *query,
                               const struct gpu_group *group)
{
    const struct loan *loan = request_candidate(query->request, group->gpu_type)->loan;
    const char *lender = group->gpu_type->site->name, *borrower = query->request->origin->name;

    switch (lending_denies_group(query, group)) {
    case DENIAL_UNTRUSTED:
        return arena_printf(arena,
                            "not lent, because site %s does not trust site %s (an operator of %s "
                            "can run 'gpool admin trust %s')",
                            lender, borrower, lender, borrower);
    case DENIAL_NO_SANDBOX:
        return arena_printf(
            arena, "closed to other sites' jobs, because %s cannot make a sandbox: %s",
            fit_query_spells(query, group->node->name).text, group->node->inventory->sandbox_fault);
    case DENIAL_USER:
        return arena_printf(arena, "not lent to %s (see 'gpool sites')",
                            fit_query_spells(query, query->user->name).text);
    case DENIAL_NOT_PREEMPTIBLE:
        return "lent only to jobs with --preemptible";
    case DENIAL_CLOSED:
        return arena_printf(arena, "not lent until %s",
                            format_zoned_moment(loan->opening.until_us).text);
    case DENIAL_TOO_LONG:
        return arena_printf(
            arena, "lent only until %s, so a job needs a -t that ends by then, or --preemptible",
            format_zoned_moment(loan->opening.until_us).text);
    case DENIAL_GPUS:
        return arena_printf(arena,
                            "outside the loan, because site %s lends other nodes, another GPU "
                            "model or fewer GPUs (see 'gpool sites')",
                            lender);
    default:
        return arena_printf(
            arena, "lent to site %s only up to a number of GPUs, and too few of those are left",
            borrower);
    }
}

const char *obstacle_text(const struct fit_query *query, struct arena *arena,
                          enum obstacle obstacle, const struct gpu_group *group)
{
    static const char *const texts[] = {
        [OBSTACLE_RULED_OUT] = "ruled out by the job's --nodelist, --exclude or --constraint",
        [OBSTACLE_SIZE] = "too small",
        [OBSTACLE_NO_DIRECTORY] = ("missing the job's directory (submit it again with --send PATH, "
                                   "or with -D and a directory that exists there)"),
        [OBSTACLE_NO_DISK_SPACE] = "short of disk space for the job, and will be tried again soon",
        [OBSTACLE_CLOSED] = "not taking jobs",
        [OBSTACLE_FOREIGN] = "in use by programs that gpool did not start",
        [OBSTACLE_RESERVED] = "reserved",
        [OBSTACLE_BUSY] = "busy",
        [OBSTACLE_HEADROOM] = "keeping cores and memory for unused GPUs",
        [OBSTACLE_HELD] = "held for a job ahead in the queue, which this one would delay",
        [OBSTACLE_NONE] = "able to start the job now"};

    if (obstacle == OBSTACLE_NOT_LENT)
        return denial_text(arena, query, group);
    if (obstacle == OBSTACLE_LIMIT)
        return arena_printf(arena, "closed to %s, whose account has no money left",
                            fit_query_spells(query, query->user->name).text);
    if (obstacle == OBSTACLE_EXCLUDED)
        return exclusion_text(query, arena, group);
    if (obstacle == OBSTACLE_HELD &&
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
    struct name_text name = fit_query_spells(query, group->node->name);
    const char *node = name.text, *needed = amount_text(arena, need, need.milligpus);
    const Reservation *reservation = obstacle_reservation(query, group);

    switch (obstacle) {
    case OBSTACLE_SIZE:
        return arena_printf(arena, "%s has %s, and the job needs %s", node,
                            amount_text(arena, gpu_group_total(group), need.milligpus), needed);
    case OBSTACLE_NO_DISK_SPACE:
        return query->request->disk_space_error->text;
    case OBSTACLE_CLOSED:
        return arena_printf(arena, "%s is %s", node, closed_state(group->node));
    case OBSTACLE_RESERVED:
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
            amount_text(arena, fit_free_amount(query, group), false), needed);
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
            obstacle >= OBSTACLE_RESERVED ? backfill_soonest_us(query, group) : NEVER_US;

        *soonest_us = MIN(*soonest_us, start_us);
        counts[obstacle]++;
        if (!examples[obstacle] || group->free_milligpus > examples[obstacle]->free_milligpus)
            examples[obstacle] = group;
    }
    for (int obstacle = OBSTACLE_KINDS; obstacle-- > 0;) {
        if (!examples[obstacle])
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
