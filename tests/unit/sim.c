#include "tests/unit/sim.h"

#include "proto/model/job_spec.h"

static void find_types(void *index, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context)
{
    cluster_find_types(&((const struct sim *)index)->core->cluster, model, min_mem_mib, visit,
                       context);
}

static const char *user_name(void *index, struct arena *arena, uint32_t user_id)
{
    (void)index;
    return arena_printf(arena, "user%u", user_id);
}

static const JobRecord *saved_record(void *index, struct arena *arena, uint64_t job_id)
{
    (void)arena;
    return ((const struct sim *)index)->records.items[job_id];
}

void sim_start(struct sim *sim, const struct rules *rules)
{
    *sim = (struct sim){.rules = rules ? *rules : rules_default(), .now_us = 1000 * SECOND_US};
    sim->core =
        core_create(&sim->rules, (struct catalog){sim, find_types, user_name, saved_record});
    core_set_site_rules(sim->core, "home", &sim->rules);
    VEC_PUSH(sim->records, NULL);
}

void sim_free(struct sim *sim)
{
    core_destroy(sim->core);
    rules_free(&sim->rules);
    arena_free(&sim->arena);
    VEC_FREE(sim->records);
    VEC_FREE(sim->started);
}

uint32_t sim_add_node(struct sim *sim, const char *gpus, const char *cpus, const char *mem)
{
    return sim_add_node_at(sim, "home", gpus, cpus, mem);
}

uint32_t sim_add_node_at(struct sim *sim, const char *site, const char *gpus, const char *cpus,
                         const char *mem)
{
    uint32_t id = ++sim->node_count;
    struct arena arena = {0};
    Inventory inventory;
    struct error error;

    if (!inventory_declare(&arena, &(struct declaration){gpus, cpus, mem}, &inventory, &error))
        abort();
    for (size_t i = 0; i < inventory.n_gpus; i++)
        inventory.gpus[i]->uuid = arena_printf(&arena, "%u/%zu", id, i);
    core_put_node(sim->core, id, arena_printf(&arena, "node%u", id), site, &inventory);
    core_node_arrived(sim->core, id, NULL, 0, 0);
    arena_free(&arena);
    return id;
}

void sim_advance(struct sim *sim, int64_t seconds)
{
    sim->now_us += seconds * SECOND_US;
    core_schedule(sim->core, sim->now_us);

    size_t count;
    const struct effect *effects = core_collect_effects(sim->core, sim->now_us, &count);

    for (size_t i = 0; i < count; i++) {
        const struct effect *effect = &effects[i];

        if (effect->record)
            sim->records.items[effect->id] = codec_clone(&sim->arena, effect->record);
        if (effect->kind == EFFECT_START)
            VEC_PUSH(sim->started, effect->id);
    }
    core_clear_effects(sim->core);
}

static char *or_empty(const char *text)
{
    return (char *)(text ? text : "");
}

static struct job_template template_of(struct sim *sim, uint32_t user, struct job_options options)
{
    Estimate a100 = ESTIMATE__INIT, l40 = ESTIMATE__INIT, *estimates[] = {&a100, &l40};
    Resources wanted = RESOURCES__INIT;
    JobSpec spec = JOB_SPEC__INIT;
    char *sites[8];

    a100.gpu_model = "a100";
    a100.seconds = options.estimates[0];
    l40.gpu_model = "l40";
    l40.seconds = options.estimates[1];
    wanted.estimates = estimates;
    wanted.n_estimates = a100.seconds ? 2 : 0;
    wanted.gpus = options.gpus;
    wanted.gpu_model = (char *)options.model;
    wanted.cpus = options.cpus;
    wanted.mem_mib = options.mem_mib;
    wanted.time_limit_s = options.limit_s;
    spec.resources = &wanted;
    spec.hold = options.hold;
    spec.name = or_empty(options.name);
    spec.nice = options.nice;
    spec.deadline_us = options.deadline_s * SECOND_US;
    wanted.qos = or_empty(options.qos);
    wanted.nodes = or_empty(options.nodes);
    wanted.partition = or_empty(options.partition);
    wanted.account = or_empty(options.account);
    wanted.constraint = or_empty(options.constraint);
    wanted.excluded_nodes = or_empty(options.excluded);
    spec.sites = sites;
    for (char *rest = options.sites ? arena_strdup(&sim->arena, options.sites) : NULL; rest;)
        sites[spec.n_sites++] = strsep(&rest, ",");
    wanted.preemptible = options.preemptible;
    spec.max_attempts = MAX(options.attempts, 1);

    return core_make_template(sim->core, &spec,
                              &(struct job_origin){options.site ? options.site : "home", user,
                                                   options.directory, options.manifest});
}

const char *sim_refusal(struct sim *sim, uint32_t user, struct job_options options)
{
    struct job_template template = template_of(sim, user, options);
    outline_counts so_far = {0};
    struct error error;
    bool is_taken =
        core_may_submit(sim->core, user, &template, MAX(options.count, 1), &so_far, &error);

    core_drop_template(sim->core, &template);
    VEC_FREE(so_far);
    return is_taken ? "" : arena_strdup(&sim->arena, error.text);
}

static uint64_t enqueue(struct sim *sim, uint32_t user, uint32_t count,
                        const struct job_options *options, uint32_t options_count)
{
    struct job_template *templates = xcalloc(options_count, sizeof(*templates));
    uint64_t id = sim->records.len;

    for (uint32_t i = 0; i < options_count; i++)
        templates[i] = template_of(sim, user, options[i]);
    core_submit(sim->core, id, user, core_stamp(sim->core, sim->now_us), count, templates,
                options_count);
    for (uint32_t i = 0; i < options_count; i++)
        core_drop_template(sim->core, &templates[i]);
    free(templates);
    while (count--)
        VEC_PUSH(sim->records, NULL);
    return id;
}

uint64_t sim_enqueue(struct sim *sim, uint32_t user, struct job_options options)
{
    return enqueue(sim, user, MAX(options.count, 1), &options, 1);
}

uint64_t sim_enqueue_batch(struct sim *sim, uint32_t user, const struct job_options *options,
                           uint32_t count)
{
    return enqueue(sim, user, count, options, count);
}

uint64_t sim_submit(struct sim *sim, uint32_t user, struct job_options options)
{
    uint64_t id = sim_enqueue(sim, user, options);

    sim_advance(sim, 0);
    return id;
}

void sim_end(struct sim *sim, uint64_t id, EndReason end_reason)
{
    Outcome outcome = OUTCOME__INIT;

    if (!sim_node_of(sim, id))
        abort();

    AttemptId attempt = attempt_id_of(id, sim->records.items[id]);

    outcome.id = &attempt;
    outcome.end_reason = end_reason;
    outcome.ran_us = sim->now_us - sim->records.items[id]->started_us;
    core_outcome(sim->core, sim_node_of(sim, id), &outcome, sim->now_us);
    sim_advance(sim, 0);
}

void sim_finish(struct sim *sim, uint64_t id)
{
    sim_end(sim, id, END_REASON__END_REASON_EXITED);
}

uint32_t sim_node_of(const struct sim *sim, uint64_t id)
{
    const JobRecord *record = sim->records.items[id];

    return record && record->state == JOB_STATE__RUNNING ? record->node_id : 0;
}
