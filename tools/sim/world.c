#include "tools/sim/world.h"

#include <math.h>
#include <strings.h>

#include "base/parse/units.h"

static const char *user_name(void *world, struct arena *arena, uint32_t user_id)
{
    (void)arena;
    return ((struct world *)world)->by_id.items[user_id - 1]->name;
}

static void add_node(struct world *world, const struct layout_nodes *nodes, uint32_t number,
                     struct replay *replay)
{
    uint32_t id = (uint32_t)replay->nodes.len + 1;
    Inventory inventory = nodes->inventory;
    Condition condition = CONDITION__INIT;
    struct arena arena = {0};
    const char *name = nodes->count > 1 ? arena_printf(&replay->arena, "%s%u", nodes->name, number)
                                        : arena_strdup(&replay->arena, nodes->name);

    inventory.gpus = ARENA_ARRAY(&arena, Gpu *, inventory.n_gpus);
    for (size_t i = 0; i < inventory.n_gpus; i++) {
        inventory.gpus[i] = arena_copy(&arena, nodes->inventory.gpus[i], sizeof(Gpu));
        inventory.gpus[i]->uuid = arena_printf(&arena, "%zu", i);
    }
    VEC_EACH (site, world->layout->sites) {
        if (strcmp(site->name, nodes->site) == 0) {
            condition.round_trip_us = site->round_trip_us;
            condition.bytes_per_s = site->bytes_per_s;
        }
    }
    core_put_node(
        world->core, id,
        nodes->site == world->first_site ? name : arena_printf(&arena, "%s@%s", name, nodes->site),
        nodes->site, &inventory);
    core_node_arrived(world->core, id, NULL, 0, 0);
    core_node_condition(world->core, id, &condition, 0);
    VEC_PUSH(replay->nodes, (struct replay_node){name, (uint32_t)inventory.n_gpus, inventory.cpus});
    arena_free(&arena);
}

static void lend_to_all(struct world *world, const struct layout_site *lender)
{
    Loan **loans = ARENA_ARRAY(&world->arena, Loan *, world->layout->sites.len);
    size_t count = 0;

    VEC_EACH (site, world->layout->sites) {
        ARENA_NEW(&world->arena, Loan, loan, LOAN__INIT);

        loan->site = (char *)site->name;
        loan->with_local = true;
        if (site != lender)
            loans[count++] = loan;
    }
    core_set_loans(world->core, lender->name, loans, count);
    VEC_PUSH(world->lenders, (char *)lender->name);
}

static void find_types(void *world, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context)
{
    cluster_find_types(&((struct world *)world)->core->cluster, model, min_mem_mib, visit, context);
}

void world_start(struct world *world, const struct layout *layout, const struct rules *rules,
                 struct replay *replay)
{
    *world = (struct world){
        .layout = layout, .trace = replay->trace, .first_site = layout_first_site(layout)};
    world->core = core_create(rules, (struct catalog){world, find_types, user_name});
    VEC_EACH (site, layout->sites)
        core_set_site_rules(world->core, site->name,
                            !site->rules && site->name == world->first_site ? rules : site->rules);
    VEC_EACH (nodes, layout->nodes)
        for (uint32_t number = 1; number <= nodes->count; number++)
            add_node(world, nodes, number, replay);
    VEC_EACH (site, layout->sites)
        if (!site->lends_nothing)
            lend_to_all(world, site);
}

void world_free(struct world *world)
{
    core_destroy(world->core);
    HASH_CLEAR(hh, world->users);
    VEC_FREE(world->by_id);
    VEC_FREE(world->lenders);
    arena_free(&world->arena);
}

static const char *site_named(const struct layout *layout, const char *name)
{
    VEC_EACH (site, layout->sites)
        if (strcasecmp(site->name, name) == 0)
            return site->name;
    return NULL;
}

const struct sim_user *world_user(struct world *world, const struct trace_job *job)
{
    struct name_parts parts = name_split(job->user);
    const char *site = site_named(world->layout, *job->site ? job->site : parts.site),
               *name = job->user;
    char full_name[sizeof(parts)];
    struct sim_user *user;

    /* A name that no grid could have, such as a mail address, is left as it is so that it stays
     * apart from others. */
    if (site && strlen(parts.name) <= NAME_MAX_BYTES &&
        (!*parts.site || strcasecmp(parts.site, site) == 0)) {
        snprintf(full_name, sizeof(full_name), "%s@%s", parts.name, site);
        name = site == world->first_site ? parts.name : full_name;
    }
    HASH_FIND_STR(world->users, name, user);
    if (user)
        return user;
    user = arena_alloc(&world->arena, sizeof(*user));
    *user = (struct sim_user){arena_strdup(&world->arena, name),
                              site ? site : world->layout->sites.items[0].name,
                              (uint32_t)world->by_id.len + 1};
    HASH_ADD_KEYPTR(hh, world->users, user->name, strlen(user->name), user);
    VEC_PUSH(world->by_id, user);
    return user;
}

static const struct model_seconds *listed_on(const struct trace_job *job, const char *model)
{
    for (const struct model_seconds *each = job->on_models; each && each->model; each++)
        if (gpu_model_matches(each->model, model))
            return each;
    return NULL;
}

static const char *basis_of(const struct world *world, const struct trace_job *job)
{
    return *job->ran_on                              ? job->ran_on
           : *job->needs && !strchr(job->needs, ',') ? job->needs
                                                     : world->trace->usual_model;
}

double world_run_s(const struct world *world, const struct trace_job *job, const char *model)
{
    const struct model_seconds *listed = listed_on(job, model);
    const char *basis = basis_of(world, job);

    if (listed)
        return listed->seconds;
    if (!*model || !*basis || strcmp(basis, model) == 0)
        return job->run_s;
    return job->run_s * rules_speed(world->core->rules, basis) /
           rules_speed(world->core->rules, model);
}

static void add_estimate(struct arena *arena, Resources *wanted, const char *model, double seconds)
{
    ARENA_NEW(arena, Estimate, estimate, ESTIMATE__INIT);

    estimate->gpu_model = (char *)model;
    estimate->seconds = (uint32_t)MIN(MAX(round(seconds), 1), DURATION_MAX_S);
    wanted->estimates[wanted->n_estimates++] = estimate;
}

/* If the trace has the job's time on each model, its user is assumed to give them as estimates. */
static void state_known_times(const struct world *world, struct arena *arena,
                              const struct trace_job *job, Resources *wanted)
{
    const char *usable = job->ran_on;
    size_t count = 0;
    bool needs_some_models = false;

    while (job->on_models[count].model)
        count++;
    wanted->estimates = ARENA_ARRAY(arena, Estimate *, count + 1);
    add_estimate(arena, wanted, job->ran_on, job->run_s);
    for (const struct model_seconds *each = job->on_models; each->model; each++) {
        needs_some_models |= !each->seconds;
        if (each->seconds && each->model != job->ran_on)
            add_estimate(arena, wanted, each->model, each->seconds);
    }
    for (size_t i = 0; needs_some_models && i < world->core->cluster.gpu_types.len; i++) {
        const char *model = world->core->cluster.gpu_types.items[i]->model.words;

        if (*model && world_run_s(world, job, model) > 0)
            usable = arena_printf(arena, "%s,%s", usable, model);
    }
    if (needs_some_models)
        wanted->gpu_model = (char *)usable;
}

/* A job has --site any. If all sites lend, it need not name them. */
static void allow_lenders(const struct world *world, struct arena *arena,
                          const struct sim_user *user, JobSpec *spec)
{
    if (world->lenders.len == world->layout->sites.len)
        return;
    spec->sites = ARENA_ARRAY(arena, char *, world->lenders.len + 1);
    spec->sites[spec->n_sites++] = (char *)user->site;
    VEC_EACH (lender, world->lenders)
        if (*lender != user->site)
            spec->sites[spec->n_sites++] = *lender;
}

struct job_template world_job_template(struct world *world, const struct trace_job *job)
{
    const struct sim_user *user = world_user(world, job);
    Resources wanted = RESOURCES__INIT;
    JobSpec spec = JOB_SPEC__INIT;
    FileManifest manifest = FILE_MANIFEST__INIT;
    struct arena arena = {0};
    Estimate *estimate;

    wanted.gpus = job->gpus;
    wanted.cpus = job->cpus;
    wanted.mem_mib = job->mem_mib;
    wanted.time_limit_s = job->limit_s;
    wanted.gpu_model = (char *)job->needs;
    wanted.estimates = &estimate;
    if (job->on_models)
        state_known_times(world, &arena, job, &wanted);
    else if (job->estimate_s)
        add_estimate(&arena, &wanted, job->gpus ? basis_of(world, job) : "", job->estimate_s);
    spec.resources = &wanted;
    spec.name = (char *)job->name;
    spec.max_attempts = 1;
    allow_lenders(world, &arena, user, &spec);
    manifest.bytes = job->send_mib * MIB_BYTES;

    struct job_template template = core_make_template(
        world->core, &spec,
        &(struct job_origin){user->site, user->id, .manifest = manifest.bytes ? &manifest : NULL});

    arena_free(&arena);
    return template;
}
