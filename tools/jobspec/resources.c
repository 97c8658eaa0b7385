#include "tools/jobspec/resources.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "base/parse/units.h"

#define ONE_NODE "a gpool job runs on one node"

enum {
    MOST_SLURM_VARIABLES = 24
};

/* Checks a value of --nodes, MIN[-MAX], which must allow a single node. */
static bool read_nodes(struct arena *arena, const char *text, struct error *error)
{
    char *most = arena_strdup(arena, text);
    uint32_t count;

    if (!parse_count(strsep(&most, "-"), 1, INT32_MAX, &count, error))
        return false;
    return count == 1 ? !most || parse_count(most, 1, INT32_MAX, &count, error)
                      : FAIL(error, ONE_NODE "; ask for 1, with all of the GPUs that it needs");
}

bool job_resources_read(struct arena *arena, enum job_option option, const char *value,
                        struct job_resources *size, struct error *error)
{
    uint32_t *const counts[JOB_OPTION_COUNT] = {[OPTION_CPUS] = &size->cpus_per_task,
                                                [OPTION_CPUS_PER_GPU] = &size->cpus_per_gpu,
                                                [OPTION_MIN_CPUS] = &size->min_cpus,
                                                [OPTION_TASKS] = &size->tasks,
                                                [OPTION_TASKS_PER_NODE] = &size->tasks_per_node,
                                                [OPTION_TASKS_PER_GPU] = &size->tasks_per_gpu};

    switch (option) {
    case OPTION_GPUS:
        return gpu_request_parse(arena, value, &size->gpus, error);
    case OPTION_GPUS_PER_NODE:
        return gpu_request_parse(arena, value, &size->per_node, error);
    case OPTION_GPUS_PER_TASK:
        return gpu_request_parse(arena, value, &size->per_task, error);
    case OPTION_GRES:
        return gres_parse(arena, value, &size->gres, &size->gpu_mem_mib, error);
    case OPTION_GPU_MEM:
        return parse_size_mib(value, &size->gpu_mem_mib, error);
    case OPTION_MEM:
        return parse_size_mib(value, &size->mem_mib, error);
    case OPTION_MEM_PER_CPU:
        return parse_size_mib(value, &size->mem_per_cpu_mib, error);
    case OPTION_MEM_PER_GPU:
        return parse_size_mib(value, &size->mem_per_gpu_mib, error);
    case OPTION_EXCLUSIVE:
        return !*value || list_has("user mcs", value) ||
               FAIL(error, "'%s' is not understood; give it no value", value);
    case OPTION_NODES:
        return read_nodes(arena, value, error);
    case OPTION_NODE_LIST:
        return node_list_validate(value, error);
    default:
        return parse_count(value, 1, NODE_MOST_CPUS, counts[option], error);
    }
}

/* Several options can ask for GPUs. This fails if they disagree on the count or the model. */
static bool merge_gpu_requests(struct gpu_request *all, struct gpu_request more,
                               struct error *error)
{
    if (!more.is_given)
        return true;
    if (all->count && more.count && all->count != more.count)
        return FAIL(error,
                    "its options ask for both %u and %u GPUs, which Slurm spreads over several "
                    "nodes; " ONE_NODE ", so give one count",
                    all->count, more.count);
    if (all->count && more.count && *all->model && *more.model &&
        strcasecmp(all->model, more.model) != 0)
        return FAIL(error, "its options ask for both %s and %s GPUs; name one model", all->model,
                    more.model);
    if (more.count && !(all->count && *all->model))
        *all = more;
    all->is_given = true;
    return true;
}

/*
 * Leaves the job's GPU count in `size->gpus`, and its ranks in `size->tasks` if it asked for any.
 */
static bool count_gpus_and_tasks(struct job_resources *size, struct error *error)
{
    struct gpu_request *gpus = &size->gpus, for_tasks = size->per_task;

    if (!merge_gpu_requests(gpus, size->gres, error) ||
        !merge_gpu_requests(gpus, size->per_node, error))
        return false;
    if (size->tasks_per_node && size->tasks > size->tasks_per_node)
        return FAIL(error, "%u tasks, at %u per node, need several nodes, and " ONE_NODE,
                    size->tasks, size->tasks_per_node);
    size->tasks = size->tasks ? size->tasks : size->tasks_per_node;
    if (size->tasks_per_gpu && !size->tasks && !gpus->count)
        return FAIL(error, "--ntasks-per-gpu needs a count of GPUs or of tasks");
    if (size->tasks_per_gpu && !size->tasks)
        size->tasks = size->tasks_per_gpu * gpus->count;
    else if (size->tasks_per_gpu && !gpus->count)
        *gpus = (struct gpu_request){true, howmany(size->tasks, size->tasks_per_gpu), ""};
    if (!for_tasks.count)
        return true;
    if (!size->tasks && gpus->count > for_tasks.count)
        size->tasks = gpus->count / for_tasks.count;
    /* The job may ask for more GPUs than its ranks use. */
    for_tasks.count = MAX(for_tasks.count * MAX(size->tasks, 1), gpus->count);
    return merge_gpu_requests(gpus, for_tasks, error);
}

/*
 * Returns 0, which means gpool's default, for a single task that names no cores, unless its memory
 * is given per core.
 */
static uint32_t count_cpus(const struct job_resources *size)
{
    uint64_t tasks = MAX(size->tasks, 1), by_gpus = (uint64_t)size->cpus_per_gpu * size->gpus.count;
    uint64_t cpus = by_gpus ? MAX(by_gpus, tasks)
                    : size->cpus_per_task || tasks > 1 || size->mem_per_cpu_mib
                        ? tasks * MAX(size->cpus_per_task, 1)
                        : 0;

    return (uint32_t)MIN(MAX(cpus, size->min_cpus), UINT32_MAX);
}

static bool gives_one_of(const char *const *values, enum job_option first, enum job_option last,
                         struct error *error)
{
    for (enum job_option one = first; one < last; one++)
        for (enum job_option other = one + 1; other <= last; other++)
            if (values[one] && values[other])
                return FAIL(error, "--%s and --%s ask for the same thing; give one of them",
                            job_flags[one].name, job_flags[other].name);
    return true;
}

static void add_variable(struct arena *arena, JobSpec *spec, const char *name, const char *value)
{
    if (value && !spec->slurm_variables)
        spec->slurm_variables = ARENA_ARRAY(arena, blob, MOST_SLURM_VARIABLES);
    if (value)
        spec->slurm_variables[spec->n_slurm_variables++] =
            blob_of_text(arena_printf(arena, "SLURM_%s=%s", name, value));
}

static void add_count(struct arena *arena, JobSpec *spec, const char *name, uint64_t count)
{
    if (count)
        add_variable(arena, spec, name, arena_printf(arena, "%" PRIu64, count));
}

static void add_variables(struct arena *arena, const struct job_resources *size,
                          const char *const *values, JobSpec *spec)
{
    const char *step = values[OPTION_ARRAY] ? strchr(values[OPTION_ARRAY], ':') : NULL;

    add_count(arena, spec, "NTASKS", size->tasks);
    add_count(arena, spec, "NPROCS", size->tasks);
    add_count(arena, spec, "NTASKS_PER_NODE", size->tasks_per_node);
    add_count(arena, spec, "NTASKS_PER_GPU", size->tasks_per_gpu);
    add_count(arena, spec, "TASKS_PER_NODE",
              size->tasks           ? size->tasks
              : size->cpus_per_task ? spec->resources->cpus / size->cpus_per_task
                                    : 0);
    add_count(arena, spec, "CPUS_PER_TASK", size->cpus_per_task);
    add_count(arena, spec, "CPUS_PER_GPU", size->cpus_per_gpu);
    add_count(arena, spec, "MEM_PER_CPU", size->mem_per_cpu_mib);
    add_count(arena, spec, "MEM_PER_GPU", size->mem_per_gpu_mib);
    add_variable(arena, spec, "GPUS", values[OPTION_GPUS]);
    add_variable(arena, spec, "GPUS_PER_NODE", values[OPTION_GPUS_PER_NODE]);
    add_variable(arena, spec, "GPUS_PER_TASK", values[OPTION_GPUS_PER_TASK]);
    if (values[OPTION_ARRAY])
        add_count(arena, spec, "ARRAY_TASK_STEP", step ? strtoul(step + 1, NULL, 10) : 1);
    add_variable(arena, spec, "GPU_BIND", values[OPTION_GPU_BIND]);
    if (spec->open_mode)
        add_variable(arena, spec, "OPEN_MODE",
                     spec->open_mode == OPEN_MODE__OPEN_MODE_APPEND ? "a" : "t");
    add_variable(arena, spec, "JOB_ACCOUNT", values[OPTION_ACCOUNT]);
    add_variable(arena, spec, "JOB_DEPENDENCY", values[OPTION_DEPENDENCY]);
}

static bool set_memory(const struct job_resources *size, const char *const *values,
                       Resources *wanted, struct error *error)
{
    uint64_t each = size->mem_mib + size->mem_per_cpu_mib + size->mem_per_gpu_mib;
    uint64_t count = size->mem_per_cpu_mib   ? wanted->cpus
                     : size->mem_per_gpu_mib ? wanted->gpus
                                             : 1;

    /*
     * --mem=0 means all of the node's memory. So does memory per core with --exclusive, because the
     * number of cores is not known until the node is chosen.
     */
    wanted->all_mem = each ? wanted->all_cpus && size->mem_per_cpu_mib
                           : values[OPTION_MEM] || values[OPTION_MEM_PER_CPU];
    return wanted->all_mem || !__builtin_mul_overflow(each, count, &wanted->mem_mib) ||
           FAIL(error, "the job's memory is out of range");
}

bool job_resources_apply(struct arena *arena, struct job_resources size, const char *const *values,
                         JobSpec *spec, struct error *error)
{
    Resources *wanted = spec->resources;
    const char *nodes = values[OPTION_NODE_LIST];

    if (!gives_one_of(values, OPTION_CPUS, OPTION_CPUS_PER_GPU, error) ||
        !gives_one_of(values, OPTION_MEM, OPTION_MEM_PER_GPU, error) ||
        !count_gpus_and_tasks(&size, error))
        return false;
    /* A job that gives a GPU memory or an estimate for a GPU model, but no count, gets one GPU. */
    if (!size.gpus.is_given &&
        (size.gpu_mem_mib || (wanted->n_estimates && *wanted->estimates[0]->gpu_model)))
        size.gpus.count = 1;
    if (!size.gpus.count && size.mem_per_gpu_mib)
        return FAIL(error, "--mem-per-gpu needs GPUs, and the job asks for none");
    if (nodes && node_list_size(nodes) > 1 && !values[OPTION_NODES])
        return FAIL(error, "--nodelist asks for all of its nodes, and " ONE_NODE
                           "; add -N 1 to accept any of them");
    wanted->gpus = size.gpus.count;
    wanted->gpu_model = size.gpus.model ? (char *)size.gpus.model : "";
    wanted->gpu_mem_mib = size.gpu_mem_mib;
    wanted->cpus = count_cpus(&size);
    wanted->all_cpus = values[OPTION_EXCLUSIVE] && !*values[OPTION_EXCLUSIVE];
    wanted->nodes = nodes ? (char *)nodes : "";
    add_variables(arena, &size, values, spec);
    return set_memory(&size, values, wanted, error);
}
