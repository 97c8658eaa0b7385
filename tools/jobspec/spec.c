#include "tools/jobspec/spec.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/os/files.h"
#include "base/parse/dates.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/files/paths.h"
#include "proto/model/constraint.h"
#include "proto/model/money.h"
#include "tools/jobspec/array.h"
#include "tools/jobspec/exports.h"
#include "tools/jobspec/resources.h"
#include "tools/jobspec/sites.h"
#include "tools/jobspec/slurm_forms.h"

enum {
    REQUEUE_ATTEMPTS = 10
};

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

/*
 * Expands ~ in a path, and refuses a variable. No shell reads a directive, so gpool would otherwise
 * make folders named ~ or $HOME.
 */
static bool parse_path(struct arena *arena, const char *text, blob *path, struct error *error)
{
    const char *home = getenv("HOME"), *sign = strchr(text, '$');
    bool is_in_home = home && *text == '~' && (!text[1] || text[1] == '/');

    *path = blob_of_text(is_in_home ? arena_printf(arena, "%s%s", home, text + 1) : text);
    if (sign && strchr(sign, '/') &&
        !path_exists(arena_copy(arena, text, (size_t)(strrchr(text, '/') - text))))
        return FAIL(
            error,
            "variables are not expanded in '%s'; write ~/ for your home, or %%u for your name",
            text);
    return *text || FAIL(error, "the path is empty");
}

static bool parse_directory(struct arena *arena, const char *text, JobSpec *spec,
                            struct error *error)
{
    if (!parse_path(arena, text, &spec->directory, error))
        return false;
    text = blob_text(arena, spec->directory);
    spec->directory_unseen = !path_exists(text);
    spec->directory = blob_of_text(arena_strdup(arena, path_absolute(text).text));
    return true;
}

static bool parse_variables(struct arena *arena, const char *text, JobSpec *spec,
                            struct error *error)
{
    spec->variables = ARENA_ARRAY(arena, blob, strlen(text) + 1);
    for (char *rest = arena_strdup(arena, text), *item; (item = strsep(&rest, FLAG_SEPARATOR));) {
        /* An item without an = may be a list of names, separated by commas. */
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

/* With --send, an output path in this directory means the same place in the job's copy. */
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

static bool apply_slurm_terms(struct arena *arena, enum job_option option, const char *value,
                              JobSpec *spec, struct error *error)
{
    switch (option) {
    case OPTION_EXCLUDE:
        spec->resources->excluded_nodes = (char *)value;
        return node_list_validate(value, error) ||
               FAIL(error, "%s (--skip leaves files out of --send)", error->text);
    case OPTION_CONSTRAINT:
        spec->resources->constraint = (char *)value;
        return constraint_validate(value, error);
    case OPTION_GPU_BIND:
        return gpu_bind_parse(arena, value, &(struct gpu_binding){0}, error);
    case OPTION_OPEN_MODE:
        return open_mode_parse(value, &spec->open_mode, error);
    case OPTION_MAIL_TYPE:
        return mail_parse(arena, value, spec, error);
    case OPTION_MAIL_USER:
        if (spec->mail && mail_address_is_plain(value))
            spec->mail->address = (char *)value;
        return true;
    case OPTION_KILL_ON_INVALID_DEP:
        spec->kill_on_invalid_dep = strcasecmp(value, "yes") == 0;
        return spec->kill_on_invalid_dep || strcasecmp(value, "no") == 0 ||
               FAIL(error, "write yes or no");
    case OPTION_COMMENT:
        spec->comment = (char *)value;
        return true;
    case OPTION_EXPORT:
        return exports_parse(arena, value, spec, error);
    case OPTION_PROPAGATE:
        return propagate_parse(arena, value, &(JobContext)JOB_CONTEXT__INIT, error);
    case OPTION_BEGIN:
        return strcasecmp(value, "now") == 0 ||
               FAIL(error, "gpool cannot start a job at a set time; use --hold and 'gpool "
                           "release', or -d after:ID+MINUTES");
    case OPTION_INPUT:
        return list_has("none /dev/null", value) ||
               FAIL(error, "a queued job has no standard input; write '< %s' in its script", value);
    default:
        return true;
    }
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
        return apply_slurm_terms(arena, option, value, spec, error);
    }
}

/* Applies one option to the spec. The switch continues in apply_terms and apply_slurm_terms. */
static bool apply(struct arena *arena, enum job_option option, const char *value, JobSpec *spec,
                  struct error *error)
{
    Resources *wanted = spec->resources;

    switch (option) {
    case OPTION_NAME:
        spec->name = (char *)value;
        return true;
    case OPTION_TIME:
        return parse_duration_s(value, &wanted->time_limit_s, error);
    case OPTION_ESTIMATE:
        return parse_estimates(arena, value, wanted, error);
    case OPTION_PARTITION:
        wanted->partition = (char *)value;
        return true;
    case OPTION_SITE:
        return job_sites_parse(arena, value, spec, error);
    case OPTION_DIRECTORY:
        return parse_directory(arena, value, spec, error);
    case OPTION_OUTPUT:
        return parse_path(arena, value, &spec->output, error);
    case OPTION_ERROR:
        return parse_path(arena, value, &spec->error, error);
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

static bool read_option(struct arena *arena, enum job_option option, const char *value,
                        JobSpec *spec, struct job_resources *size, struct error *error)
{
    return (job_resources_takes(option) ? job_resources_read(arena, option, value, size, error)
                                        : apply(arena, option, value, spec, error)) ||
           FAIL(error, "--%s: %s", job_flags[option].name, error->text);
}

static JobSpec *empty_spec(struct arena *arena)
{
    ARENA_NEW(arena, JobSpec, spec, JOB_SPEC__INIT);
    ARENA_NEW(arena, Resources, wanted, RESOURCES__INIT);

    spec->resources = wanted;
    return spec;
}

bool job_spec_check_option(enum job_option option, const char *value, struct error *error)
{
    struct arena arena = {0};
    bool is_valid =
        read_option(&arena, option, value, empty_spec(&arena), &(struct job_resources){0}, error);

    arena_free(&arena);
    return is_valid;
}

bool job_spec_default_site(const char **values, struct error *error)
{
    const char *text = getenv("GPOOL_SITE");

    if (values[OPTION_SITE] || !text || !*text)
        return true;
    values[OPTION_SITE] = text;
    return job_spec_check_option(OPTION_SITE, text, error) ||
           FAIL(error, "GPOOL_SITE: %s", error->text);
}

JobSpec *job_spec_from_options(struct arena *arena, const char *const *values, char *const *argv,
                               int argc, struct error *error)
{
    JobSpec *spec = empty_spec(arena);
    struct job_resources size = {0};

    spec->refuses_requeue = values[OPTION_NO_REQUEUE] != NULL;
    spec->max_attempts = values[OPTION_NO_REQUEUE]    ? 1
                         : values[OPTION_PREEMPTIBLE] ? MOST_ATTEMPTS
                         : values[OPTION_REQUEUE]     ? REQUEUE_ATTEMPTS
                                                      : 1;
    spec->name = default_name(arena, argv[0]);
    spec->argv = ARENA_ARRAY(arena, blob, (size_t)argc);
    for (int i = 0; i < argc; i++)
        spec->argv[spec->n_argv++] = blob_of_text(argv[i]);
    for (int option = 0; option < JOB_OPTION_COUNT; option++)
        if (values[option] && !read_option(arena, option, values[option], spec, &size, error))
            return NULL;
    if (values[OPTION_SEND] && values[OPTION_EXCLUDE] && path_exists(values[OPTION_EXCLUDE])) {
        error_set(error, "--exclude names nodes; write --skip %s to leave that out of --send",
                  values[OPTION_EXCLUDE]);
        return NULL;
    }
    if (values[OPTION_SEND] && !(place_in_copy(arena, spec, &spec->output, error) &&
                                 place_in_copy(arena, spec, &spec->error, error)))
        return NULL;
    if (values[OPTION_SEND] && !spec->n_fetch && !parse_fetch(arena, ".", spec, error))
        return NULL;
    return job_resources_apply(arena, size, values, spec, error) && spec_validate(spec, error)
               ? spec
               : NULL;
}
