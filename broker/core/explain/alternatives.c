#include "broker/core/explain/alternatives.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse/units.h"
#include "broker/core/explain/other_sites.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"

enum {
    MOST_OTHER_SITES = 4,
    MOST_ALTERNATIVES = 4 + MOST_OTHER_SITES,
    MINUTE_S = 60,
    LONGEST_TRIED_MINUTES = 30 * 24 * 60
};

struct search {
    struct core *core;
    const struct fit_query *query;
    struct arena *arena;
    Explanation *out;
    struct allocation allocation; /* of the last request that would start */
};

static bool starts_now(const struct fit_query *query, struct allocation *allocation)
{
    if (query->limit)
        return false;
    VEC_EACH (candidate, query->request->candidates)
        if (fit_now(query, candidate->gpu_type, allocation))
            return true;
    return false;
}

static bool would_start(struct search *search, const Resources *wanted)
{
    struct core *core = search->core;
    struct resource_request *request =
        request_get(&core->requests, wanted, search->query->request->reach);
    struct fit_query query = *search->query;

    query.request = request;
    request_resolve(&core->requests, request);
    /* The nodes that lack the job's directory lack it for a smaller request too. */
    if (!request->exclusions.len)
        VEC_EACH (exclusion, search->query->request->exclusions)
            VEC_PUSH(request->exclusions, *exclusion);
    limits_judge(core, &query);
    query.headroom = headroom_choose(&core->cluster, request, query);

    bool starts = starts_now(&query, &search->allocation);

    request_release(&core->requests, request);
    return starts;
}

static bool suggest_if_it_starts(struct search *search, const Resources *wanted,
                                 const char *options)
{
    if (search->out->n_would_start == MOST_ALTERNATIVES || !would_start(search, wanted))
        return false;
    search->out->would_start[search->out->n_would_start++] = (char *)options;
    return true;
}

/* Suggests `options` together with a -c or --mem that is cut down to what is free. */
static bool suggest_trimmed(struct search *search, Resources wanted, const char *options)
{
    Resources least = wanted;

    if (wanted.all_cpus)
        return false;
    least.cpus = 1;
    least.mem_mib = 1;
    least.all_mem = false;
    if (!would_start(search, &least))
        return false;

    struct fit_query query = *search->query;
    struct amount room = request_candidate(query.request, search->allocation.group->gpu_type)
                             ? fit_room(&query, search->allocation.group)
                             : gpu_group_free(search->allocation.group);
    struct amount usual = request_candidate(query.request, search->allocation.group->gpu_type)
                              ? request_least(query.request, search->allocation.group)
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
    return *options && suggest_if_it_starts(search, &wanted, options);
}

static void suggest_shorter(struct search *search, Resources wanted)
{
    uint32_t fits = 0, too_long = wanted.time_limit_s ? howmany(wanted.time_limit_s, MINUTE_S)
                                                      : LONGEST_TRIED_MINUTES;

    while (too_long - fits > 1) {
        uint32_t minutes = (fits + too_long) / 2;

        wanted.time_limit_s = minutes * MINUTE_S;
        *(would_start(search, &wanted) ? &fits : &too_long) = minutes;
    }
    /* Suggest a minute less, since the user needs that long to read this and submit again. */
    wanted.time_limit_s = (fits - (fits > 1)) * MINUTE_S;
    if (fits)
        suggest_if_it_starts(
            search, &wanted,
            arena_printf(search->arena, "-t %s", format_duration(wanted.time_limit_s).text));
}

static void suggest_fewer_gpus(struct search *search, Resources wanted)
{
    while (wanted.gpus-- > 1) {
        const char *options = arena_printf(search->arena, "-G %s%s%u", wanted.gpu_model,
                                           *wanted.gpu_model ? ":" : "", wanted.gpus);

        if (suggest_if_it_starts(search, &wanted, options) ||
            suggest_trimmed(search, wanted, options))
            return;
    }
}

static void suggest_elsewhere(struct search *search, Resources wanted)
{
    if (!*wanted.gpu_model && !*wanted.partition)
        return;

    const char *dropped =
        *wanted.gpu_model ? arena_printf(search->arena, "-G %u ", wanted.gpus) : "";

    wanted.gpu_model = wanted.partition = "";
    if (!would_start(search, &wanted))
        return;

    const struct gpu_type *gpu_type = search->allocation.group->gpu_type;
    const char *name =
        gpu_type->partitions ? gpu_type_first_partition(gpu_type)->name : gpu_type->model.words;

    wanted.partition = (char *)name;
    if (*name)
        suggest_if_it_starts(search, &wanted,
                             arena_printf(search->arena,
                                          strchr(name, ' ') ? "%s-p '%s'" : "%s-p %s", dropped,
                                          name));
}

static void suggest_site(void *context, const char *site, const struct fit_query *there)
{
    struct search *search = context;

    if (search->out->n_would_start < MOST_OTHER_SITES && starts_now(there, &search->allocation))
        search->out->would_start[search->out->n_would_start++] =
            arena_printf(search->arena, "--site %s", site);
}

void alternatives_find(struct core *core, const struct fit_query *query, struct arena *arena,
                       Explanation *out)
{
    struct search search = {core, query, arena, out};
    Resources wanted = *query->request->wanted;

    out->would_start = ARENA_ARRAY(arena, char *, MOST_ALTERNATIVES);
    if (would_start(&search, &wanted))
        return;
    other_sites_each(core, query, suggest_site, &search);
    suggest_shorter(&search, wanted);
    suggest_trimmed(&search, wanted, "");
    suggest_fewer_gpus(&search, wanted);
    suggest_elsewhere(&search, wanted);
}
