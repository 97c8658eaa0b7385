#include "broker/core/explain/availability.h"

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/explain/obstacles.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/schedule/schedule.h"

/* After this, jobs try the node again, since someone may have made the account. */
#define NO_ACCOUNT_US (30 * SECOND_US)

struct survey {
    struct ask with_gpu, without_gpu;
    struct arena *arena;
    void (*look)(void *context, struct survey *survey);
    void *context;
};

static void deny(Access *access, Availability availability, const char *reason)
{
    access->availability = availability;
    access->reason = (char *)reason;
}

/* Returns the user's own limit or rule that would stop the job on any node, or NULL. */
static const char *limit_reason(struct arena *arena, const struct ask *ask)
{
    const struct qos *qos = ask->demand->qos;
    enum limit limit = quotas_binding(ask);
    struct error rule;

    if (!quotas_allow_job(ask->rules, ask->user, ask->demand, &rule))
        return arena_strdup(arena, rule.text);
    if (limit == LIMIT_GPUS && ask->yields_to)
        return arena_printf(arena, "a waiting job of %s needs all the GPUs that QoS %s leaves them",
                            ask->user->name, qos->name);
    if (limit == LIMIT_RUNNING_JOBS || limit == LIMIT_GPUS)
        return arena_printf(arena, "%s has as many %s as QoS %s allows", ask->user->name,
                            limit == LIMIT_GPUS ? "GPUs" : "running jobs", qos->name);
    if (qos->max_submitted_per_user &&
        ask->user->tallies[ask->demand->qos_index].unfinished >= qos->max_submitted_per_user)
        return arena_printf(arena, "%s has as many unfinished jobs as QoS %s allows",
                            ask->user->name, qos->name);
    return NULL;
}

static const char *booking_reason(struct arena *arena, const Booking *booking, int64_t now_us)
{
    const char *purpose = *booking->users ? "others" : "maintenance";

    return booking->start_us <= now_us
               ? arena_printf(arena, "reserved for %s until %s (%s)", purpose,
                              format_zoned_moment(booking->end_us).text, booking->name)
               : arena_printf(arena,
                              "reserved for %s from %s (%s), so a job needs a -t that ends by then",
                              purpose, format_zoned_moment(booking->start_us).text, booking->name);
}

static struct amount need_of(const struct ask *ask, const struct bank *bank, int64_t jobs)
{
    const Inventory *node = bank->node->inventory;
    struct amount one = demand_least(ask->demand, bank);
    /* Where there are fewer cores than GPUs, a job with several GPUs can still use them all. */
    int64_t cpus = node->cpus < node->n_gpus ? howmany(jobs * node->cpus, (int64_t)node->n_gpus)
                                             : jobs * one.cpus;

    return (struct amount){jobs * one.gpus, cpus, jobs * one.mem_mib};
}

static bool has_room_for(const struct ask *ask, const struct bank *bank, int64_t jobs)
{
    return obstacle_in(ask, bank, need_of(ask, bank, jobs)) == OBSTACLE_NONE;
}

/* `jobs` is one more than would start there. */
static void explain(struct arena *arena, const struct ask *ask, const struct bank *bank,
                    int64_t jobs, Access *access)
{
    struct amount need = need_of(ask, bank, jobs);
    enum obstacle obstacle = obstacle_in(ask, bank, need);
    const Booking *booking = obstacle == OBSTACLE_BOOKED ? obstacle_booking(ask, bank) : NULL;

    if (booking)
        deny(access,
             *booking->users ? AVAILABILITY__AVAILABILITY_RESERVED
                             : AVAILABILITY__AVAILABILITY_MAINTENANCE,
             booking_reason(arena, booking, ask->now_us));
    else if (obstacle == OBSTACLE_KEPT)
        deny(access, AVAILABILITY__AVAILABILITY_HELD,
             ask->rules->backfill == BACKFILL_OFF ? "held for a job that is ahead in the queue"
                                                  : "held for a job that is ahead in the queue, so "
                                                    "only one with a short -t may start");
    else if (obstacle == OBSTACLE_NOT_LENT || obstacle == OBSTACLE_BARRED)
        deny(access, AVAILABILITY__AVAILABILITY_DENIED,
             arena_printf(arena, "the node is %s", obstacle_text(ask, arena, obstacle, bank)));
    else
        deny(access, AVAILABILITY__AVAILABILITY_FULL,
             bank->node->free_cpus < need.cpus ? "the node has too few cores left"
                                               : "the node has too little memory left");
}

static char *options_needed(struct arena *arena, const struct ask *ask, const struct node *node)
{
    const char *send = node->inventory->no_shared_files ? "--send PATH" : "";

    return node->site == ask->demand->origin
               ? (char *)send
               : arena_printf(arena, "--site %s%s%s", node->site->name, *send ? " " : "", send);
}

/* Mostly there is room for all of them, so that is tried first. */
static int64_t jobs_that_start(const struct ask *ask, const struct bank *bank, int64_t most)
{
    int64_t count = has_room_for(ask, bank, most) ? most : 0;

    while (count < most && has_room_for(ask, bank, count + 1))
        count++;
    return count;
}

struct vacancy availability_in(struct survey *survey, const struct bank *bank)
{
    bool has_gpus = bank->pool->kind == POOL_GPUS;
    const struct ask *ask = has_gpus ? &survey->with_gpu : &survey->without_gpu;
    struct vacancy out = {0, ACCESS__INIT};
    const char *limit = limit_reason(survey->arena, ask);
    int64_t most = has_gpus ? bank->free_gpus : 1;
    struct error rule;

    if (!bank->node->open) {
        out.access.availability = AVAILABILITY__AVAILABILITY_CLOSED;
    } else if (!demand_offer(ask->demand, bank->pool)) {
        demand_suits(ask->demand, pool_first_partition(bank->pool, ask->rules), &(uint32_t){0},
                     &rule);
        deny(&out.access, AVAILABILITY__AVAILABILITY_DENIED,
             arena_strdup(survey->arena, rule.text));
    } else if (most) {
        int64_t count = jobs_that_start(ask, bank, most);

        if (count && limit)
            deny(&out.access, AVAILABILITY__AVAILABILITY_DENIED, limit);
        else if (count < most)
            explain(survey->arena, ask, bank, count + 1, &out.access);
        if (count && !limit)
            out.access.needs = options_needed(survey->arena, ask, bank->node);
        out.free_gpus = has_gpus && !limit ? count : 0;
    }
    return out;
}

static void look_while_reserved(void *context)
{
    struct survey *survey = context;

    survey->look(survey->context, survey);
}

void availability_survey(struct core *core, uint32_t user_id, const char *site, int64_t now_us,
                         struct arena *arena, void (*look)(void *context, struct survey *survey),
                         void *context)
{
    Resources wanted = RESOURCES__INIT;
    Reach reach = REACH__INIT;

    reach.origin = (char *)site;

    struct demand *without_gpu = demand_get(&core->demands, &wanted, &reach);

    wanted.gpus = 1;

    struct demand *with_gpu = demand_get(&core->demands, &wanted, &reach);
    struct survey survey = {quotas_ask_anew(core, user_id, with_gpu, now_us),
                            quotas_ask_anew(core, user_id, without_gpu, now_us), arena, look,
                            context};

    schedule_inspect(core, with_gpu->origin,
                     queue_turn_if_submitted(&core->queue, user_id, with_gpu, now_us), now_us,
                     look_while_reserved, &survey);
    demand_release(&core->demands, with_gpu);
    demand_release(&core->demands, without_gpu);
}

void availability_note_account(struct core *core, uint32_t user_id, uint32_t node_id,
                               bool has_account, int64_t now_us)
{
    struct user *user = queue_user(&core->queue, user_id);
    bool had_account = true;

    for (size_t i = user->bars.len; i-- > 0;) {
        if (user->bars.items[i].node_id == node_id && user->bars.items[i].has_no_account) {
            had_account = false;
            VEC_DROP(user->bars, i);
        }
    }
    if (!has_account)
        VEC_PUSH(user->bars, (struct bar){node_id, now_us + NO_ACCOUNT_US, .has_no_account = true});
    core->changed |= has_account != had_account;
}
