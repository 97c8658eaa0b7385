#include "tests/unit/sim.h"

#include "proto/model/job_spec.h"

static void find_types(void *index, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context)
{
    cluster_find_types(&((const struct sim *)index)->core.cluster, model, min_mem_mib, visit,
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
    core_init(&sim->core, &sim->rules, (struct catalog){sim, find_types, user_name, saved_record});
    VEC_PUSH(sim->records, NULL);
}

void sim_free(struct sim *sim)
{
    core_free(&sim->core);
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
    core_put_node(&sim->core, id, arena_printf(&arena, "node%u", id), site, &inventory);
    core_node_arrived(&sim->core, id, NULL, 0, 0);
    arena_free(&arena);
    return id;
}

void sim_advance(struct sim *sim, int64_t seconds)
{
    sim->now_us += seconds * SECOND_US;
    core_schedule(&sim->core, sim->now_us);
    core_collect(&sim->core);
    VEC_EACH (effect, sim->core.effects) {
        if (effect->record)
            sim->records.items[effect->id] = codec_clone(&sim->arena, effect->record);
        if (effect->kind == EFFECT_START)
            VEC_PUSH(sim->started, effect->id);
    }
    core_settle(&sim->core);
}

static struct job_template template_of(struct sim *sim, uint32_t user, struct wish wish)
{
    Estimate a100 = ESTIMATE__INIT, l40 = ESTIMATE__INIT, *estimates[] = {&a100, &l40};
    Resources wanted = RESOURCES__INIT;
    JobSpec spec = JOB_SPEC__INIT;

    a100.gpu_model = "a100";
    a100.seconds = wish.estimates[0];
    l40.gpu_model = "l40";
    l40.seconds = wish.estimates[1];
    wanted.estimates = estimates;
    wanted.n_estimates = a100.seconds ? 2 : 0;
    wanted.gpus = wish.gpus;
    wanted.gpu_model = (char *)wish.model;
    wanted.cpus = wish.cpus;
    wanted.mem_mib = wish.mem_mib;
    wanted.time_limit_s = wish.limit_s;
    spec.resources = &wanted;
    spec.hold = wish.hold;
    spec.name = (char *)(wish.name ? wish.name : "");
    spec.nice = wish.nice;
    spec.deadline_us = wish.deadline_s * SECOND_US;
    wanted.qos = (char *)(wish.qos ? wish.qos : "");
    wanted.nodes = (char *)(wish.nodes ? wish.nodes : "");
    wanted.preemptible = wish.preemptible;
    spec.max_attempts = MAX(wish.attempts, 1);

    return core_make_template(
        &sim->core, &spec,
        &(struct job_origin){wish.site ? wish.site : "home", user, wish.directory, wish.manifest});
}

static uint64_t enqueue(struct sim *sim, uint32_t user, uint32_t count, const struct wish *wishes,
                        uint32_t wish_count)
{
    struct job_template *templates = xcalloc(wish_count, sizeof(*templates));
    uint64_t id = sim->records.len;

    for (uint32_t i = 0; i < wish_count; i++)
        templates[i] = template_of(sim, user, wishes[i]);
    core_submit(&sim->core, id, user, core_stamp(&sim->core, sim->now_us), count, templates,
                wish_count);
    for (uint32_t i = 0; i < wish_count; i++)
        core_drop_template(&sim->core, &templates[i]);
    free(templates);
    while (count--)
        VEC_PUSH(sim->records, NULL);
    return id;
}

uint64_t sim_enqueue(struct sim *sim, uint32_t user, struct wish wish)
{
    return enqueue(sim, user, MAX(wish.count, 1), &wish, 1);
}

uint64_t sim_enqueue_batch(struct sim *sim, uint32_t user, const struct wish *wishes,
                           uint32_t count)
{
    return enqueue(sim, user, count, wishes, count);
}

uint64_t sim_submit(struct sim *sim, uint32_t user, struct wish wish)
{
    uint64_t id = sim_enqueue(sim, user, wish);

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
    core_outcome(&sim->core, sim_node_of(sim, id), &outcome, sim->now_us);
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
