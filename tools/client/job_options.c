#include "tools/client/job_options.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/dates.h"
#include "base/files.h"
#include "base/money.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/files/paths.h"
#include "tools/client/array.h"
#include "tools/client/slurm_forms.h"

enum {
    REQUEUE_ATTEMPTS = 10
};

const struct flag job_flags[JOB_OPTION_COUNT] = {
    [OPTION_NAME] = {"job-name", 'J', "NAME", "(the script's or command's name)"},
    [OPTION_GPUS] = {"gpus", 'G', "[MODEL:]N", "GPUs, all on one node (none)"},
    [OPTION_GRES] = {"gres", 0, "gpu[:MODEL][:N]", "the same, as Slurm spells it"},
    [OPTION_GPU_MEM] = {"gpu-mem", 0, "SIZE", "only GPUs with at least this much memory"},
    [OPTION_CPUS] = {"cpus-per-task", 'c', "N", "cores (the GPUs' share of the node, or 1)"},
    [OPTION_MEM] = {"mem", 0, "SIZE", "memory, like 16G; 0 is the whole node's (its share)"},
    [OPTION_TIME] = {"time", 't', "TIME", "limit, like 90 (minutes), 2h30m or 1-12:00:00 (none)"},
    [OPTION_ESTIMATE] = {"estimate", 0, "TIME", "expected run time: 20m, or a100=10m,l40=25m",
                         true},
    [OPTION_PARTITION] = {"partition", 'p', "NAME",
                          "only this partition, or nodes with this GPU model"},
    [OPTION_SITE] = {"site", 0, "SITE", "only this site's nodes", true},
    [OPTION_DIRECTORY] = {"chdir", 'D', "DIR", "where it runs (here)"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "for its output (gpool-%j.out; none for run)"},
    [OPTION_ERROR] = {"error", 'e', "FILE", "for its standard error, apart from the output"},
    [OPTION_NODES] = {"nodes", 'N', "N"},
    [OPTION_ARRAY] = {"array", 'a', "INDICES",
                      "a task for each, like 1,3,10-20:5; 0-99%8 runs 8 at once"},
    [OPTION_HOLD] = {"hold", 'H', NULL, "do not start until 'gpool release'"},
    [OPTION_REQUEUE] = {"requeue", 0, NULL,
                        "start it again if its node fails, up to 10 times in all"},
    [OPTION_NO_REQUEUE] = {"no-requeue", 0, NULL, "undo --requeue"},
    [OPTION_DEPENDENCY] = {"dependency", 'd', "LIST",
                           "wait for others, like afterok:12:13 or singleton"},
    [OPTION_QOS] = {"qos", 'q', "NAME", "the limits and level to run under (the grid's default)"},
    [OPTION_ACCOUNT] = {"account", 'A', "NAME",
                        "who pays: a group of yours, or you (your first group)"},
    [OPTION_MAX_PRICE] = {"max-price", 0, "AMOUNT",
                          "only partitions at up to this for each GPU-hour"},
    [OPTION_NICE] = {"nice", 0, "N", "your jobs start in the order of this, lowest first (0)"},
    [OPTION_DEADLINE] = {"deadline", 0, "DATE", "cancel it if it could no longer end by then"},
    [OPTION_SIGNAL] = {"signal", 0, "[B:]SIG[@S]",
                       "sent S seconds (60) before its limit, and at preemption"},
    [OPTION_PREEMPTIBLE] = {"preemptible", 0, NULL,
                            "let a higher QoS or a lender stop it; it starts again"},
    [OPTION_ENV] = {"env", 0, "NAME[=VALUE]", "a variable that goes along to other sites too",
                    .repeats = true},
    [OPTION_FETCH] = {"fetch", 0, "PATH", "an output, for 'gpool fetch' to bring back",
                      .repeats = true},
    [OPTION_SEND] = {"send", 0, "PATH", "a file or folder for nodes that do not share this one",
                     .repeats = true},
    [OPTION_EXCLUDE] = {"exclude", 0, "PATTERN", "leave this out of what is sent, like '*.ckpt'",
                        .repeats = true},
    [OPTION_PTY] = {"pty", 0, NULL, "with run: give it this terminal"},
    [OPTION_DRY_RUN] = {"dry-run", 0, NULL, "print the request as understood, and submit nothing"},
    [OPTION_BATCH] = {"batch", 0, "FILE", "a job a line, as [OPTIONS] -- COMMAND; all or none"},
    [OPTION_JSON] = {"json", 0, NULL, "print the id as JSON"},

};

static bool parse_gpu_count(const char *text, Resources *wanted, struct error *error)
{
    if (strchr(text, '.'))
        return FAIL(error, "gpool gives out whole GPUs, not shares of one; ask for 1 or more");
    return parse_count(text, 0, NODE_MOST_GPUS, &wanted->gpus, error);
}

bool job_options_gpus(struct arena *arena, const char *text, Resources *wanted, struct error *error)
{
    const char *colon = strrchr(text, ':');

    if (colon)
        wanted->gpu_model = arena_copy(arena, text, (size_t)(colon - text));
    if (!parse_gpu_count(colon ? colon + 1 : text, wanted, error))
        return FAIL(error, "%s%s", error->text, strchr(text, '.') ? "" : "; write N or MODEL:N");
    if (!wanted->gpus)
        wanted->gpu_model = "";
    return true;
}

static bool parse_gres(struct arena *arena, const char *text, Resources *wanted,
                       struct error *error)
{
    if (strcasecmp(text, "none") == 0)
        return true;
    if (strcasecmp(text, "gpu") == 0)
        return job_options_gpus(arena, "1", wanted, error);
    if (strncasecmp(text, "gpu:", strlen("gpu:")) != 0 || strchr(text, ','))
        return FAIL(error, "'%s' is not understood; write gpu, gpu:N or gpu:MODEL:N", text);
    text += strlen("gpu:");
    if (!strchr(text, ':') && text[strspn(text, "0123456789.")])
        text = arena_printf(arena, "%s:1", text);
    return job_options_gpus(arena, text, wanted, error);
}

static char **split_list(struct arena *arena, const char *text, size_t *count)
{
    char **items = ARENA_ARRAY(arena, char *, strlen(text) + 1);

    *count = 0;
    for (char *rest = arena_strdup(arena, text); rest;
         rest = rest ? rest + strspn(rest, " ") : NULL)
        items[(*count)++] = strsep(&rest, ",");
    return items;
}

static bool parse_estimates(struct arena *arena, const char *text, Resources *wanted,
                            struct error *error)
{
    char **items = split_list(arena, text, &wanted->n_estimates);

    wanted->estimates = ARENA_ARRAY(arena, Estimate *, wanted->n_estimates);
    for (size_t i = 0; i < wanted->n_estimates; i++) {
        ARENA_NEW(arena, Estimate, estimate, ESTIMATE__INIT);
        char *time = items[i];

        if (strchr(time, '='))
            estimate->gpu_model = strsep(&time, "=");
        if (!parse_duration_s(time, &estimate->seconds, error))
            return false;
        wanted->estimates[i] = estimate;
    }
    return true;
}

static bool parse_path(const char *text, blob *path, struct error *error)
{
    *path = blob_of_text(text);
    return *text || FAIL(error, "the path is empty");
}

static bool parse_variables(struct arena *arena, const char *text, JobSpec *spec,
                            struct error *error)
{
    spec->variables = ARENA_ARRAY(arena, blob, strlen(text) + 1);
    for (char *rest = arena_strdup(arena, text), *item; (item = strsep(&rest, FLAG_SEPARATOR));) {
        /* Bare names can also be a list. */
        for (const char *each; (each = strsep(&item, strchr(item ? item : "", '=') ? "" : ","));) {
            const char *name = arena_copy(arena, each, strcspn(each, "=")),
                       *value = strchr(each, '=') ? strchr(each, '=') + 1 : getenv(name);

            if (!*name || strpbrk(name, ", ") || !value)
                return FAIL(
                    error, "'%s' is not set here; write NAME=VALUE, and give --env for each", name);
            spec->variables[spec->n_variables++] =
                blob_of_text(arena_printf(arena, "%s=%s", name, value));
        }
    }
    return true;
}

static const char *directory_of(struct arena *arena, const JobSpec *spec)
{
    char *here = get_current_dir_name();
    const char *directory = spec->directory.len ? blob_text(arena, spec->directory)
                                                : arena_strdup(arena, here ? here : "/");

    free(here);
    return directory;
}

/* A path into this directory means the job's copy of it. */
static bool place_in_copy(struct arena *arena, const JobSpec *spec, blob *output,
                          struct error *error)
{
    const char *typed = blob_text(arena, *output),
               *path = *typed ? path_below(arena, directory_of(arena, spec), typed) : typed;

    if (path)
        *output = blob_of_text(path);
    return path || *typed == '/' ||
           FAIL(error,
                "the output file '%s' is outside the copy that --send makes; put it below this "
                "directory",
                typed);
}

static bool parse_fetch(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    const char *directory = directory_of(arena, spec);

    spec->fetch = ARENA_ARRAY(arena, blob, strlen(text) + 1);
    for (char *rest = arena_strdup(arena, text), *typed; (typed = strsep(&rest, FLAG_SEPARATOR));) {
        const char *path = path_below(arena, directory, typed);

        if (!*typed || !path)
            return FAIL(error, "'%s' is not inside the job's directory; have the job write there",
                        typed);
        spec->fetch[spec->n_fetch++] = blob_of_text(path);
    }
    return true;
}

static bool apply_terms(struct arena *arena, enum job_option option, const char *value,
                        JobSpec *spec, struct error *error)
{
    Resources *wanted = spec->resources;

    switch (option) {
    case OPTION_DEPENDENCY:
        return dependency_parse(arena, value, spec, error);
    case OPTION_QOS:
        wanted->qos = (char *)value;
        return true;
    case OPTION_ACCOUNT:
        wanted->account = (char *)value;
        return true;
    case OPTION_MAX_PRICE:
        wanted->has_max_price = true;
        return money_parse(value, &wanted->max_price, error);
    case OPTION_NICE:
        return parse_signed(value, MOST_PRIORITY, &spec->nice, error);
    case OPTION_DEADLINE:
        return parse_moment_us(value, TENSE_FUTURE, clock_wall_us(), &spec->deadline_us, error);
    case OPTION_SIGNAL:
        return signal_parse(arena, value, spec, error);
    case OPTION_PREEMPTIBLE:
        wanted->preemptible = true;
        return true;
    case OPTION_ENV:
        return parse_variables(arena, value, spec, error);
    case OPTION_FETCH:
        return parse_fetch(arena, value, spec, error);
    case OPTION_SEND:
        return !spec->directory.len ||
               FAIL(error,
                    "the job runs in a copy of this directory, so it takes no -D; cd there first");
    default:
        return true;
    }
}

static bool apply(struct arena *arena, enum job_option option, const char *value, JobSpec *spec,
                  struct error *error)
{
    Resources *wanted = spec->resources;

    switch (option) {
    case OPTION_NAME:
        spec->name = (char *)value;
        return true;
    case OPTION_GPUS:
        return job_options_gpus(arena, value, wanted, error);
    case OPTION_GRES:
        return parse_gres(arena, value, wanted, error);
    case OPTION_GPU_MEM:
        return parse_size_mib(value, &wanted->gpu_mem_mib, error);
    case OPTION_CPUS:
        return parse_count(value, 1, NODE_MOST_CPUS, &wanted->cpus, error);
    case OPTION_MEM:
        if (!parse_size_mib(value, &wanted->mem_mib, error))
            return false;
        wanted->all_mem = wanted->mem_mib == 0;
        return true;
    case OPTION_TIME:
        return parse_duration_s(value, &wanted->time_limit_s, error);
    case OPTION_ESTIMATE:
        return parse_estimates(arena, value, wanted, error);
    case OPTION_PARTITION:
        wanted->partition = (char *)value;
        return true;
    case OPTION_SITE:
        spec->sites = split_list(arena, value, &spec->n_sites);
        return true;
    case OPTION_DIRECTORY:
        spec->directory_unseen = !path_exists(value);
        return parse_path(*value ? arena_strdup(arena, path_absolute(value).text) : "",
                          &spec->directory, error);
    case OPTION_OUTPUT:
        return parse_path(value, &spec->output, error);
    case OPTION_ERROR:
        return parse_path(value, &spec->error, error);
    case OPTION_NODES:
        return strcmp(value, "1") == 0 || FAIL(error, "a gpool job runs on one node; ask for 1");
    case OPTION_ARRAY:
        return array_parse(arena, value, spec, error);
    case OPTION_HOLD:
        spec->hold = true;
        return true;
    default:
        return apply_terms(arena, option, value, spec, error);
    }
}

static char *default_name(struct arena *arena, const char *command)
{
    const char *base = path_base(command);
    char *name = arena_copy(arena, base, strnlen(base, JOB_NAME_MOST_BYTES));

    text_repair(name);
    return name;
}

JobSpec *job_options_spec(struct arena *arena, const char *const *values, char *const *argv,
                          int argc, struct error *error)
{
    ARENA_NEW(arena, JobSpec, spec, JOB_SPEC__INIT);
    ARENA_NEW(arena, Resources, wanted, RESOURCES__INIT);

    spec->resources = wanted;
    spec->max_attempts = values[OPTION_NO_REQUEUE]    ? 1
                         : values[OPTION_PREEMPTIBLE] ? MOST_ATTEMPTS
                         : values[OPTION_REQUEUE]     ? REQUEUE_ATTEMPTS
                                                      : 1;
    spec->name = default_name(arena, argv[0]);
    spec->argv = ARENA_ARRAY(arena, blob, (size_t)argc);
    for (int i = 0; i < argc; i++)
        spec->argv[spec->n_argv++] = blob_of_text(argv[i]);
    for (int option = 0; option < JOB_OPTION_COUNT; option++) {
        if (values[option] && !apply(arena, option, values[option], spec, error)) {
            error_set(error, "--%s: %s", job_flags[option].name, error->text);
            return NULL;
        }
    }
    if (values[OPTION_SEND] && !(place_in_copy(arena, spec, &spec->output, error) &&
                                 place_in_copy(arena, spec, &spec->error, error)))
        return NULL;
    if (values[OPTION_GPUS] && values[OPTION_GRES]) {
        error_set(error, "--gpus and --gres both ask for GPUs; give one of them");
        return NULL;
    }
    /* Whoever speaks of GPU memory or models, and gives no count, means one GPU. */
    bool speaks_of_gpus =
        wanted->gpu_mem_mib || (wanted->n_estimates && *wanted->estimates[0]->gpu_model);

    if (speaks_of_gpus && !values[OPTION_GPUS] && !values[OPTION_GRES])
        wanted->gpus = 1;
    return spec_validate(spec, error) ? spec : NULL;
}
