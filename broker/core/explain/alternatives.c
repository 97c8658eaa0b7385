#include "broker/core/explain/alternatives.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse/units.h"
#include "broker/core/explain/other_sites.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/limits.h"

enum {
    MOST_OTHER_SITES = 4,
    MOST_ALTERNATIVES = 4 + MOST_OTHER_SITES,
    MINUTE_S = 60,
    LONGEST_TRIED_MINUTES = 30 * 24 * 60
};

struct search {
    struct core *core;
    const struct ask *ask;
    struct arena *arena;
    Explanation *out;
    struct spot spot; /* of the last that would start */
};

static bool starts_now(const struct ask *ask, struct spot *spot)
{
    if (quotas_binding(ask))
        return false;
    VEC_EACH (offer, ask->demand->offers)
        if (fit_now(ask, offer->pool, spot))
            return true;
    return false;
}

static bool would_start(struct search *search, const Resources *wanted)
{
    struct core *core = search->core;
    struct demand *demand = demand_get(&core->demands, wanted, search->ask->demand->reach);
    struct ask ask = *search->ask;

    ask.demand = demand;
    demand_resolve(&core->demands, demand);
    /* What is known of its directory holds for any request. */
    if (!demand->absences.len)
        VEC_EACH (absence, search->ask->demand->absences)
            VEC_PUSH(demand->absences, *absence);
    ask.headroom = headroom_choose(&core->cluster, demand, ask);

    bool starts = starts_now(&ask, &search->spot);

    demand_release(&core->demands, demand);
    return starts;
}

static bool offer_if_it_starts(struct search *search, const Resources *wanted, const char *options)
{
    if (search->out->n_would_start == MOST_ALTERNATIVES || !would_start(search, wanted))
        return false;
    search->out->would_start[search->out->n_would_start++] = (char *)options;
    return true;
}

/* With the cores and memory that are free, where its own do not fit. */
static bool offer_trimmed(struct search *search, Resources wanted, const char *options)
{
    Resources least = wanted;

    if (wanted.all_cpus)
        return false;
    least.cpus = 1;
    least.mem_mib = 1;
    least.all_mem = false;
    if (!would_start(search, &least))
        return false;

    struct ask ask = *search->ask;
    struct amount room = demand_offer(ask.demand, search->spot.bank->pool)
                             ? ask_room(&ask, search->spot.bank)
                             : bank_free(search->spot.bank);
    struct amount usual = demand_offer(ask.demand, search->spot.bank->pool)
                              ? demand_least(ask.demand, search->spot.bank)
                              : room;

    if (room.cpus < usual.cpus) {
        wanted.cpus = (uint32_t)MAX(room.cpus, 1);
        options =
            arena_printf(search->arena, "%s%s-c %u", options, *options ? " " : "", wanted.cpus);
    }
    if (room.mem_mib < usual.mem_mib) {
        wanted.all_mem = false;
        wanted.mem_mib =
            (uint64_t)MAX(room.mem_mib > 2048 ? room.mem_mib / 1024 * 1024 : room.mem_mib, 1);
        options =
            arena_printf(search->arena, "%s%s--mem %" PRIu64 "%s", options, *options ? " " : "",
                         wanted.mem_mib % 1024 ? wanted.mem_mib : wanted.mem_mib / 1024,
                         wanted.mem_mib % 1024 ? "M" : "G");
    }
    return *options && offer_if_it_starts(search, &wanted, options);
}

static void offer_shorter(struct search *search, Resources wanted)
{
    uint32_t fits = 0, too_long = wanted.time_limit_s ? howmany(wanted.time_limit_s, MINUTE_S)
                                                      : LONGEST_TRIED_MINUTES;

    while (too_long - fits > 1) {
        uint32_t minutes = (fits + too_long) / 2;

        wanted.time_limit_s = minutes * MINUTE_S;
        *(would_start(search, &wanted) ? &fits : &too_long) = minutes;
    }
    /* A minute less, since it takes one to read this and submit again. */
    wanted.time_limit_s = (fits - (fits > 1)) * MINUTE_S;
    if (fits)
        offer_if_it_starts(
            search, &wanted,
            arena_printf(search->arena, "-t %s", format_duration(wanted.time_limit_s).text));
}

static void offer_fewer_gpus(struct search *search, Resources wanted)
{
    while (wanted.gpus-- > 1) {
        const char *options = arena_printf(search->arena, "-G %s%s%u", wanted.gpu_model,
                                           *wanted.gpu_model ? ":" : "", wanted.gpus);

        if (offer_if_it_starts(search, &wanted, options) || offer_trimmed(search, wanted, options))
            return;
    }
}

static void offer_elsewhere(struct search *search, Resources wanted)
{
    if (!*wanted.gpu_model && !*wanted.partition)
        return;

    const char *dropped =
        *wanted.gpu_model ? arena_printf(search->arena, "-G %u ", wanted.gpus) : "";

    wanted.gpu_model = wanted.partition = "";
    if (!would_start(search, &wanted))
        return;

    const struct pool *pool = search->spot.bank->pool;
    const char *name = pool->model.words;

    for (size_t i = search->core->rules->partitions.len; i-- > 0;)
        if (pool->partitions >> i & 1)
            name = search->core->rules->partitions.items[i].name;
    wanted.partition = (char *)name;
    if (*name)
        offer_if_it_starts(search, &wanted,
                           arena_printf(search->arena, strchr(name, ' ') ? "%s-p '%s'" : "%s-p %s",
                                        dropped, name));
}

static void offer_site(void *context, const char *site, const struct ask *there)
{
    struct search *search = context;

    if (search->out->n_would_start < MOST_OTHER_SITES && starts_now(there, &search->spot))
        search->out->would_start[search->out->n_would_start++] =
            arena_printf(search->arena, "--site %s", site);
}

void alternatives_find(struct core *core, const struct ask *ask, struct arena *arena,
                       Explanation *out)
{
    struct search search = {core, ask, arena, out};
    Resources wanted = *ask->demand->wanted;

    out->would_start = ARENA_ARRAY(arena, char *, MOST_ALTERNATIVES);
    if (would_start(&search, &wanted))
        return;
    other_sites_each(core, ask, offer_site, &search);
    offer_shorter(&search, wanted);
    offer_trimmed(&search, wanted, "");
    offer_fewer_gpus(&search, wanted);
    offer_elsewhere(&search, wanted);
}
