/* Makes up submissions, as their users write them before they are sealed. */
#include "tests/simulation/world.h"

enum {
    SIZES = 27
};

/* What most jobs of a submission have in common. Only equal jobs of a batch are planned together.
 */
struct usual_job {
    struct person *owner;
    const struct file_set *files;
    uint32_t size;
    unsigned sites; /* 0 for any */
};

static unsigned choose_sites(const struct person *user)
{
    uint32_t kind = chance_below(3);

    return kind == 0   ? 1U << user->site->number
           : kind == 1 ? 1 + chance_below((1U << world.site_count) - 1)
                       : 0;
}

static blob *list_of(const char *text)
{
    ARENA_NEW(&world.arena, blob, list, blob_of_text(text));

    return list;
}

static Resources *resources_invent(uint32_t size)
{
    ARENA_NEW(&world.arena, Resources, wanted, RESOURCES__INIT);
    ARENA_NEW(&world.arena, Estimate, estimate, ESTIMATE__INIT);

    wanted->gpus = size % 3;
    wanted->cpus = size / 3 % 3;
    wanted->mem_mib = (uint64_t)(size / 9) * 2048;
    estimate->gpu_model = chance_below(2) ? "a100" : "l40";
    estimate->seconds = 1 + chance_below(60);
    wanted->estimates = arena_copy(&world.arena, &estimate, sizeof(Estimate *));
    wanted->n_estimates = chance_below(2);
    wanted->time_limit_s = chance_below(3) ? 0 : 1 + chance_below(60);
    wanted->qos = chance_below(4) ? "" : "high";
    wanted->preemptible = chance_below(2) != 0;
    return wanted;
}

/* Returns the first job that the spec now depends on, or NULL. */
static const struct task *choose_prerequisite(JobSpec *spec)
{
    const struct task *earlier = &world.tasks[chance_below(world.task_count)];

    if (!earlier->id || chance_below(4))
        return NULL;

    ARENA_NEW(&world.arena, Dependency, dependency, DEPENDENCY__INIT);

    dependency->kind = DEPENDENCY_KIND__DEPENDENCY_AFTERANY;
    dependency->job_id = earlier->id;
    spec->dependencies = arena_copy(&world.arena, &dependency, sizeof(Dependency *));
    spec->n_dependencies = 1;
    return earlier;
}

static void describe_tasks(struct task *first, uint32_t count, const struct usual_job *usual,
                           unsigned sites, JobSpec *spec)
{
    const struct task *prerequisite = choose_prerequisite(spec);

    for (struct task *task = first; task < first + count; task++) {
        *task = (struct task){.owner = usual->owner,
                              .prerequisite = prerequisite,
                              .files = usual->files,
                              .sites = sites,
                              .gpus = spec->resources->gpus,
                              .limit_s = spec->resources->time_limit_s,
                              .is_preemptible = spec->resources->preemptible,
                              .is_high = *spec->resources->qos != '\0',
                              .is_portable = spec->is_portable,
                              .has_outputs = spec->n_fetch > 0,
                              .max_attempts = spec->max_attempts,
                              .is_newer_than_backup = true};
        task->exit_code = chance_below(5) == 0;
        task->run_us = chance_us(chance_below(3) ? 5 * SECOND_US : 120 * SECOND_US);
    }
}

/* The command tells a node which task it has, and the comment tells dispatches.c. */
static blob spec_invent(struct task *first, uint32_t array_size, const struct usual_job *usual)
{
    static const uint32_t attempts[] = {1, 1, 2, MOST_ATTEMPTS};
    unsigned sites = chance_below(4) ? usual->sites : choose_sites(usual->owner);
    IndexRange range = INDEX_RANGE__INIT, *ranges[] = {&range};
    char *site_names[MOST_SITES];
    JobSpec spec = JOB_SPEC__INIT;

    spec.comment = arena_printf(&world.arena, "%d", (int)(first - world.tasks));
    spec.argv = list_of(arena_printf(&world.arena, SECRET "-task=%s", spec.comment));
    spec.variables = list_of("PASSED=" SECRET);
    spec.n_argv = spec.n_variables = 1;
    spec.fetch = list_of(SECRET ".out");
    spec.n_fetch = !chance_below(usual->files ? 2 : 20);
    spec.resources = resources_invent(chance_below(4) ? usual->size : chance_below(SIZES));
    range.count = array_size;
    range.step = 1;
    spec.array = ranges;
    spec.n_array = array_size > 0;
    spec.max_attempts = attempts[chance_below(ARRAY_LEN(attempts))];
    spec.nice = (int32_t)chance_below(2);
    spec.throttle = chance_below(3);
    spec.name = chance_below(2) ? "learned" : "";
    spec.is_portable = sites != 1U << usual->owner->site->number;
    spec.sites = site_names;
    EACH_SITE (site)
        if (sites >> site->number & 1)
            site_names[spec.n_sites++] = (char *)site->name;
    describe_tasks(first, MAX(array_size, 1), usual, sites, &spec);
    return codec_pack(&world.arena, &spec);
}

static JobContext *context_invent(const struct file_set *files)
{
    ARENA_NEW(&world.arena, JobContext, context, JOB_CONTEXT__INIT);
    ARENA_NEW(&world.arena, FileManifest, manifest, FILE_MANIFEST__INIT);

    context->environment = list_of("INHERITED=" SECRET);
    context->n_environment = 1;
    context->directory = blob_of_text("/" SECRET);
    if (files) {
        manifest->index = key_blob(files->index.bytes);
        manifest->bytes = 1 + chance_below(1 << 20);
        context->manifest = manifest;
    }
    return context;
}

bool jobs_invent(struct person *user)
{
    uint32_t count = 1 + chance_below(2) * chance_below(4);
    bool as_array = count > 1 && chance_below(2);
    size_t spec_count = as_array ? 1 : count;
    struct usual_job usual = {user};

    if (world.task_count + count > world.most_tasks)
        return false;
    usual.files = chance_below(6) ? NULL : &user->file_sets[chance_below(FILE_SETS_PER_USER)];
    usual.size = chance_below(SIZES);
    usual.sites = choose_sites(user);
    user->first_task = &world.tasks[world.task_count];
    user->task_count = count;
    world.task_count += count;
    user->parts = (struct submission_parts){
        context_invent(usual.files), ARENA_ARRAY(&world.arena, blob, spec_count), spec_count};
    for (size_t i = 0; i < spec_count; i++)
        user->parts.specs[i] = spec_invent(user->first_task + i, as_array ? count : 0, &usual);
    user->first_task->starts_submission = true;
    return true;
}
