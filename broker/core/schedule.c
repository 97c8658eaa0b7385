/*
 * One scheduling pass. Jobs are admitted in queue order while they fit together, and placed as a
 * group. The first job that does not fit claims a pool; later jobs start if they do not delay it.
 */
#include "base/clock.h"
#include "broker/core/lifecycle.h"
#include "broker/core/placement.h"
#include "broker/core/reserve.h"

struct pass {
    struct core *core;
    int64_t now_us;
    int64_t next_us; /* when a bar that kept a job waiting runs out */
    struct group group;
    /* Jobs that did not fit. They reserve only once a later job could start: mostly none can. */
    VEC(struct ask) blocked;
    VEC(struct bank *) reserved;
    VEC(struct pool *) claimed;
};

static struct ask ask_of(struct pass *pass, struct job *job)
{
    struct user *user = job->submission->user;
    struct ask ask = {job->demand, user, demand_limit_us(job->demand, pass->now_us)};

    demand_resolve(&pass->core->demands, job->demand);
    for (size_t i = user->bars.len; i-- > 0;)
        if (user->bars.items[i].until_us <= pass->now_us)
            VEC_DROP(user->bars, i);
    /* If only barred nodes could hold it, it goes to one, to fail there with the cause. */
    if (!user->bars.len || !fit_ever(&ask, false))
        ask.barred = NULL;
    return ask;
}

static void start_group(struct pass *pass)
{
    struct group *group = &pass->group;

    group_place(group);
    for (size_t i = 0; i < group->count; i++) {
        const struct placing *placing = &group->jobs[i];

        /* The run takes over the provisional spot; the reservations' spare stays spent. */
        bank_take(placing->spot.bank, amount_minus((struct amount){0}, placing->spot.amount));
        job_start(pass->core, placing->job, &placing->spot, pass->now_us);
    }
    group->count = group->repacks = 0;
}

static void claim(struct pass *pass, struct pool *pool)
{
    pool->claimed = true;
    VEC_PUSH(pass->claimed, pool);
}

static void honour_blocked(struct pass *pass)
{
    VEC_EACH (ask, pass->blocked) {
        if (pass->core->rules.backfill) {
            struct bank *bank = reserve_for(ask, pass->now_us);

            if (bank) {
                VEC_PUSH(pass->reserved, bank);
                claim(pass, bank->pool);
            }
        } else if (fit_ever(ask, true)) {
            VEC_EACH (offer, ask->demand->offers)
                claim(pass, offer->pool);
        }
    }
    pass->blocked.len = 0;
}

static void skip(struct pass *pass, const struct job *job, const struct ask *ask)
{
    if (!ask->barred) {
        queue_skip_kind(&pass->core->queue, job);
        return;
    }
    queue_skip_lane(&pass->core->queue, job);
    VEC_EACH (bar, ask->barred->bars)
        pass->next_us = MIN(pass->next_us, bar->until_us);
}

static void consider(struct pass *pass, struct job *job)
{
    struct ask ask = ask_of(pass, job);

    if (pass->blocked.len && group_has_room(&pass->group, &ask))
        honour_blocked(pass);
    if (group_admit(&pass->group, job, &ask)) {
        job_set_phase(pass->core, job, PHASE_RUNNING);
        if (pass->group.count == GROUP_MOST_JOBS)
            start_group(pass);
    } else if (pass->group.count) {
        /* A reservation needs the earlier jobs' real places. This job then comes up again. */
        start_group(pass);
    } else {
        VEC_PUSH(pass->blocked, ask);
        skip(pass, job, &ask);
    }
}

void core_schedule(struct core *core, int64_t now_us)
{
    if (core_next_pass_us(core) > now_us)
        return;

    struct pass pass = {
        .core = core,
        .now_us = now_us,
        .next_us = NEVER_US,
        .group = {.cluster = &core->cluster, .avoid_claimed_pools = !core->rules.backfill},
    };
    struct job *job;

    while ((job = queue_first(&core->queue, now_us)))
        consider(&pass, job);
    start_group(&pass);
    queue_rewind(&core->queue);
    VEC_EACH (bank, pass.reserved)
        (*bank)->reservation.active = false;
    VEC_EACH (pool, pass.claimed)
        (*pool)->claimed = false;
    VEC_FREE(pass.blocked);
    VEC_FREE(pass.reserved);
    VEC_FREE(pass.claimed);
    core->changed = false;
    core->muster_until_us = 0;
    core->next_pass_us = MIN(pass.next_us, queue_next_change_us(&core->queue));
}

int64_t core_next_pass_us(const struct core *core)
{
    int64_t earliest_us = core->cluster.absent ? core->muster_until_us : 0;

    return core->changed ? earliest_us : MAX(core->next_pass_us, earliest_us);
}
