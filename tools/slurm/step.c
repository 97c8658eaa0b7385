#include "tools/slurm/step.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/os/daemon.h"
#include "base/text.h"
#include "proto/model/gpu_vendor.h"
#include "proto/model/job_socket.h"
#include "tools/jobspec/exports.h"
#include "tools/jobspec/resources.h"

enum {
    MOST_RANKS = 4096,
    /* With more ranks than this, srun raises its limit on open files: each may take three. */
    FEW_RANKS = 256
};

/* Returns the number in an environment variable, or 0 if it has none. */
static uint32_t count_variable(const char *variable)
{
    const char *text = getenv(variable);
    uint32_t count = 0;

    return text && parse_count(text, 1, NODE_MOST_CPUS, &count, &(struct error){""}) ? count : 0;
}

static void list_gpus(struct step *step)
{
    const char *names = getenv(JOB_GPUS_VARIABLE), *numbers = getenv(JOB_GPU_NUMBERS_VARIABLE);

    step->gpus = ARENA_ARRAY(step->arena, struct step_gpu, names ? strlen(names) + 1 : 1);
    for (struct list_item name, number; names && list_next(&names, &name);) {
        if (!numbers || !list_next(&numbers, &number))
            number = name;
        step->gpus[step->gpu_count++] =
            (struct step_gpu){arena_copy(step->arena, name.text, name.len),
                              arena_copy(step->arena, number.text, number.len)};
    }
}

static void read_input_option(struct step *step, const struct usage *usage)
{
    const char *mode = step->values[OPTION_INPUT];
    struct error error;

    step->input_rank = STEP_INPUT_TO_ALL;
    if (!mode || list_has("all", mode))
        return;
    if (!step_names_rank(mode))
        step->input_pattern = mode;
    else if (!parse_count(mode, 0, step->ranks - 1, &step->input_rank, &error))
        usage_error(usage, "--input: there is no rank %s among %u", mode, step->ranks);
}

bool step_names_rank(const char *mode)
{
    return !mode[strspn(mode, "0123456789")];
}

static struct job_resources read_options(struct step *step, const struct usage *usage)
{
    static const enum job_option unsupported[] = {OPTION_DEPENDENCY, OPTION_BEGIN, OPTION_HOLD,
                                                  OPTION_SEND,       OPTION_FETCH, OPTION_TEST_ONLY,
                                                  OPTION_DRY_RUN,    OPTION_ENV,   OPTION_SIGNAL};
    const char **values = step->values, *kills = values[SRUN_KILL_ON_BAD_EXIT];
    struct job_resources size = {0};
    struct error error;

    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
        if (values[unsupported[i]])
            usage_error(usage, "--%s is not supported inside a job",
                        job_flags[unsupported[i]].name);
    for (int option = 0; option < JOB_OPTION_COUNT; option++)
        if (values[option] && job_resources_takes(option) &&
            !job_resources_read(step->arena, option, values[option], &size, &error))
            usage_bad_value(usage, option, &error);
    if (values[OPTION_TIME] && !parse_duration_s(values[OPTION_TIME], &step->limit_s, &error))
        usage_bad_value(usage, OPTION_TIME, &error);
    if (values[OPTION_WAIT] &&
        !parse_count(values[OPTION_WAIT], 0, DURATION_MAX_S, &step->wait_s, &error))
        usage_bad_value(usage, OPTION_WAIT, &error);
    if (values[OPTION_OPEN_MODE] &&
        !open_mode_parse(values[OPTION_OPEN_MODE], &(OpenMode){0}, &error))
        usage_bad_value(usage, OPTION_OPEN_MODE, &error);
    for (int option = OPTION_OUTPUT; option <= OPTION_ERROR; option++)
        if (values[option] && step_names_rank(values[option]))
            usage_error(usage, "--%s takes a file's name; a rank's number is not supported",
                        job_flags[option].name);
    step->kills_on_failure =
        kills ? strcmp(kills, "0") != 0 : count_variable("SLURM_KILL_BAD_EXIT") > 0;
    return size;
}

/* Returns how many GPUs the step's own options ask for, or 0 if they leave that to the job. */
static uint32_t gpus_asked(const struct job_resources *size, uint32_t ranks)
{
    return MAX(MAX(size->gpus.count, size->gres.count),
               MAX(size->per_node.count, size->per_task.count * ranks));
}

static void count_ranks(struct step *step, const struct job_resources *size, uint32_t job_cpus)
{
    uint32_t gpus = gpus_asked(size, 0) ? gpus_asked(size, 0) : (uint32_t)step->gpu_count;

    step->ranks = size->tasks            ? size->tasks
                  : size->tasks_per_node ? size->tasks_per_node
                  : size->tasks_per_gpu  ? size->tasks_per_gpu * gpus
                                         : count_variable("SLURM_NTASKS");
    step->ranks = step->values[OPTION_PTY] ? 1 : MAX(step->ranks, 1);
    step->cpus_per_rank =
        size->cpus_per_task ? size->cpus_per_task : count_variable("SRUN_CPUS_PER_TASK");
    if (!step->cpus_per_rank)
        step->cpus_per_rank =
            MAX(MIN(count_variable("SLURM_CPUS_PER_TASK"), job_cpus / step->ranks), 1);
}

static bool choose_binding(struct step *step, const struct job_resources *size, struct error *error)
{
    const char *how = step->values[OPTION_GPU_BIND], *per_task = getenv("SLURM_GPUS_PER_TASK");
    struct gpu_request inherited = {0};

    if (!how && !size->per_task.count && !size->tasks_per_gpu)
        how = getenv("SLURM_GPU_BIND");
    if (how)
        return gpu_bind_parse(step->arena, how, &step->binding, error) ||
               FAIL(error, "--gpu-bind: %s", error->text);
    if (per_task && !gpus_asked(size, 1) && !size->tasks_per_gpu &&
        !gpu_request_parse(step->arena, per_task, &inherited, error))
        return false;
    step->binding.gpus_per_rank = MAX(size->per_task.count, inherited.count);
    step->binding.ranks_per_gpu =
        size->tasks_per_gpu ? size->tasks_per_gpu : count_variable("SLURM_NTASKS_PER_GPU");
    return true;
}

static bool take_share(struct step *step, const struct job_resources *size, uint32_t job_cpus,
                       struct error *error)
{
    const char **values = step->values;
    uint32_t cpus = (uint32_t)MIN((uint64_t)step->ranks * step->cpus_per_rank, UINT32_MAX),
             gpus = gpus_asked(size, step->ranks);
    bool is_exact = values[SRUN_EXACT] || values[OPTION_EXCLUSIVE] || size->cpus_per_task;

    if (cpus > job_cpus && !values[SRUN_OVERCOMMIT])
        return FAIL(error,
                    "%u rank%s of %u core%s need more than the job's %u; ask for them with "
                    "sbatch's -n and -c, or give --overcommit",
                    step->ranks, plural(step->ranks), step->cpus_per_rank,
                    plural(step->cpus_per_rank), job_cpus);
    if (gpus > step->gpu_count)
        return FAIL(error, "the step asks for %u GPU%s, and the job has %zu", gpus, plural(gpus),
                    step->gpu_count);
    if (!gpus && (size->gres.is_given || size->gpus.is_given || size->per_node.is_given))
        step->gpu_count = 0;
    else if (!gpus && is_exact)
        gpus = MIN(step->binding.gpus_per_rank * step->ranks, (uint32_t)step->gpu_count);
    /* A step inside another step always overlaps, or it would wait for its own parent. */
    if (values[SRUN_OVERLAP] || getenv("SLURM_OVERLAP") || getenv("SLURM_STEP_ID")) {
        step->gpu_count = gpus ? gpus : step->gpu_count;
        return true;
    }
    return step_share_take(step, job_cpus, is_exact && !values[SRUN_OVERCOMMIT] ? cpus : 0, gpus,
                           error);
}

static bool is_always_exported(const char *variable)
{
    const char *const prefixes[] = {"SLURM", "GPOOL_",       gpu_vendor()->variable_prefix,
                                    "PATH=", "MASTER_PORT=", "PET_MASTER_PORT="};

    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
        if (text_starts_with(variable, prefixes[i]))
            return true;
    return false;
}

static bool apply_exports(struct arena *arena, const char *text, struct error *error)
{
    JobSpec spec = JOB_SPEC__INIT;
    char **all = environ;

    if (!exports_parse(arena, text, &spec, error))
        return FAIL(error, "--export: %s", error->text);
    environ = NULL;
    for (; *all; all++)
        if (is_always_exported(*all) || exports_keep(text, blob_of_text(*all)))
            putenv(*all);
    for (size_t i = 0; i < spec.n_variables; i++)
        putenv(blob_text(arena, spec.variables[i]));
    return true;
}

static void set_count(struct arena *arena, const char *name, uint32_t count)
{
    setenv(name, arena_printf(arena, "%u", count), true);
}

static void set_gpus(const struct step *step)
{
    const char *list = "";

    for (size_t i = 0; i < step->gpu_count; i++)
        list = arena_printf(step->arena, "%s%s%s", list, i ? "," : "", step->gpus[i].node_number);
    unsetenv("SLURM_GPUS_ON_NODE");
    unsetenv("SLURM_STEP_GPUS");
    if (!step->gpu_count)
        return;
    set_count(step->arena, "SLURM_GPUS_ON_NODE", (uint32_t)step->gpu_count);
    setenv("SLURM_STEP_GPUS", list, true);
}

static bool set_environment(const struct step *step, const struct job_resources *size,
                            struct error *error)
{
    const char *node = getenv("SLURM_JOB_NODELIST"), *directory = step->values[OPTION_DIRECTORY];
    struct buffer ranks = {0};

    if (step->values[OPTION_EXPORT] &&
        !apply_exports(step->arena, step->values[OPTION_EXPORT], error))
        return false;
    if (directory &&
        (setenv("PWD", path_absolute(directory).text, true) != 0 || chdir(directory) != 0))
        return FAIL(error, "cannot enter %s: %s", directory, strerror(errno));
    set_count(step->arena, "SLURM_STEP_ID", step->id);
    set_count(step->arena, "SLURM_STEPID", step->id);
    set_count(step->arena, "SLURM_STEP_NUM_NODES", 1);
    set_count(step->arena, "SLURM_STEP_NUM_TASKS", step->ranks);
    set_count(step->arena, "SLURM_STEP_TASKS_PER_NODE", step->ranks);
    set_count(step->arena, "SLURM_TASKS_PER_NODE", step->ranks);
    set_count(step->arena, "SLURM_NTASKS", step->ranks);
    set_count(step->arena, "SLURM_NPROCS", step->ranks);
    set_gpus(step);
    if (size->cpus_per_task)
        set_count(step->arena, "SLURM_CPUS_PER_TASK", size->cpus_per_task);
    if (size->tasks_per_node)
        set_count(step->arena, "SLURM_NTASKS_PER_NODE", size->tasks_per_node);
    if (step->values[OPTION_NAME])
        setenv("SLURM_JOB_NAME", step->values[OPTION_NAME], true);
    setenv("SLURM_STEP_NODELIST", node ? node : "", true);
    setenv("SLURM_LAUNCH_NODE_IPADDR", "127.0.0.1", true);
    for (uint32_t rank = 0; rank < step->ranks; rank++)
        buffer_printf(&ranks, "%s%u", rank ? "," : "", rank);
    setenv("SLURM_GTIDS", buffer_text(&ranks), true);
    buffer_free(&ranks);
    return true;
}

int step_run(struct context *context, const struct usage *usage, const char **values,
             struct operands job, const struct job_greeting *greeting)
{
    struct step step = {&context->arena, values, job.words, greeting->step,
                        .supervisor = greeting->supervisor};
    struct job_resources size = read_options(&step, usage);
    uint32_t job_cpus = MAX(count_variable("GPOOL_CPUS"), 1);
    struct error *error = &context->error;

    list_gpus(&step);
    count_ranks(&step, &size, job_cpus);
    if (step.ranks > MOST_RANKS)
        usage_error(usage, "a step can have at most %d ranks", MOST_RANKS);
    if (step.ranks > FEW_RANKS)
        daemon_raise_file_limit();
    read_input_option(&step, usage);
    if (step.ranks > 1 && values[SRUN_MPI] && strcasecmp(values[SRUN_MPI], "none") != 0)
        usage_error(usage, "--mpi=%s is not supported; start an MPI program with mpirun",
                    values[SRUN_MPI]);
    return choose_binding(&step, &size, error) && take_share(&step, &size, job_cpus, error) &&
                   set_environment(&step, &size, error)
               ? ranks_run(&step)
               : context_fail(context);
}
