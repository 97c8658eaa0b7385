/* Validates job specs and contexts, which may come from any client. */
#include "proto/model/job_spec.h"

#include <ctype.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "base/lists.h"
#include "base/parse/rlimits.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/constraint.h"
#include "proto/model/gpu_model.h"
#include "proto/model/names.h"

static bool has_only_known_fields(const ProtobufCMessage *message, struct error *error)
{
    return message->n_unknown_fields == 0 ||
           FAIL(error,
                "the job uses an option that this version does not know; upgrade gpool here");
}

static bool is_path(blob path, struct error *error)
{
    return (path.len < PATH_MAX && !blob_has_nul(path)) ||
           FAIL(error, "a path is longer than %d bytes, or holds a NUL", PATH_MAX - 1);
}

static bool are_words(const blob *words, size_t count, size_t most_bytes, const char *what,
                      struct error *error)
{
    size_t total = 0;

    for (size_t i = 0; i < count; i++) {
        if (blob_has_nul(words[i]))
            return FAIL(error, "the %s holds a NUL byte", what);
        total += words[i].len + 1;
    }
    return total <= most_bytes ||
           FAIL(error, "the %s is larger than the limit of %zu KiB", what, most_bytes / 1024);
}

static bool is_node_list(const char *list, struct error *error)
{
    return (strlen(list) <= NODE_LIST_MOST_BYTES ||
            FAIL(error, "a list of nodes can have at most %d bytes", NODE_LIST_MOST_BYTES)) &&
           node_list_validate(list, error);
}

bool resources_validate(const Resources *wanted, struct error *error)
{
    if (!wanted)
        return FAIL(error, "the job names no resources");
    if (!has_only_known_fields(&wanted->base, error))
        return false;
    if (wanted->gpus > NODE_MOST_GPUS || wanted->cpus > NODE_MOST_CPUS ||
        wanted->mem_mib > SIZE_MAX_MIB || wanted->gpu_mem_mib > SIZE_MAX_MIB ||
        wanted->time_limit_s > DURATION_MAX_S)
        return FAIL(error, "the job's resources are out of range");
    if (!text_fits(wanted->gpu_model, GPU_MODEL_MAX_BYTES) ||
        !text_fits(wanted->partition, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "a GPU model or partition must be text of at most %d bytes",
                    GPU_MODEL_MAX_BYTES);
    if ((*wanted->qos && !text_is_name(wanted->qos)) ||
        (*wanted->account && !text_is_full_name(wanted->account)))
        return FAIL(error, "that is not a valid name for a QoS or an account; " NAME_RULE);
    if (wanted->max_price < 0)
        return FAIL(error, "a price cannot be negative");
    if (wanted->n_estimates > MOST_ESTIMATES)
        return FAIL(error, "a job can have at most %d estimates", MOST_ESTIMATES);
    for (size_t i = 0; i < wanted->n_estimates; i++) {
        const Estimate *estimate = wanted->estimates[i];

        if (!has_only_known_fields(&estimate->base, error))
            return false;
        if (!estimate->seconds || estimate->seconds > DURATION_MAX_S ||
            !text_fits(estimate->gpu_model, GPU_MODEL_MAX_BYTES))
            return FAIL(error, "an estimate needs a time above zero and a short model name");
    }
    return is_node_list(wanted->nodes, error) && is_node_list(wanted->excluded_nodes, error) &&
           constraint_validate(wanted->constraint, error);
}

static bool array_validate(const JobSpec *spec, struct error *error)
{
    uint64_t tasks = 0, next_free = 0;

    if (spec->n_array > ARRAY_MOST_RANGES)
        return FAIL(error, "an array can have at most %d separate ranges", ARRAY_MOST_RANGES);
    for (size_t i = 0; i < spec->n_array; i++) {
        const IndexRange *range = spec->array[i];

        if (!has_only_known_fields(&range->base, error))
            return false;
        if (!range->count || !range->step || range->first < next_free)
            return FAIL(error, "the array's ranges must ascend");
        next_free = range->first + (uint64_t)(range->count - 1) * range->step + 1;
        tasks += range->count;
        if (next_free > (uint64_t)INT32_MAX + 1 || tasks > SUBMISSION_MOST_JOBS)
            return FAIL(error, "an array can have at most %d tasks; split it",
                        SUBMISSION_MOST_JOBS);
    }
    return true;
}

static bool scheduling_options_validate(const JobSpec *spec, struct error *error)
{
    const WarningSignal *signal = spec->signal;

    if (spec->nice < -MOST_PRIORITY || spec->nice > MOST_PRIORITY || spec->deadline_us < 0 ||
        spec->deadline_us > INT64_MAX / 2 ||
        (signal && (!signal->number || signal->number >= NSIG)))
        return FAIL(error, "the job's nice value, deadline or signal is out of range");
    if (spec->n_dependencies > MOST_DEPENDENCIES)
        return FAIL(error, "a job can have at most %d dependencies", MOST_DEPENDENCIES);
    for (size_t i = 0; i < spec->n_dependencies; i++) {
        const Dependency *each = spec->dependencies[i];

        if (!has_only_known_fields(&each->base, error))
            return false;
        if (!each->kind || (unsigned)each->kind > DEPENDENCY_KIND__DEPENDENCY_SINGLETON ||
            each->delay_s > DURATION_MAX_S)
            return FAIL(error, "a dependency is of an unknown kind; upgrade gpool here");
    }
    return !signal || has_only_known_fields(&signal->base, error);
}

bool terminal_validate(const Terminal *terminal, struct error *error)
{
    return has_only_known_fields(&terminal->base, error) &&
           ((terminal->rows <= UINT16_MAX && terminal->columns <= UINT16_MAX &&
             text_fits(terminal->type, NAME_MAX_BYTES)) ||
            FAIL(error, "the terminal's size or type is out of range"));
}

static bool are_variables(const blob *all, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!all[i].len || !memchr(all[i].data + 1, '=', all[i].len - 1))
            return FAIL(error, "a variable must be NAME=VALUE");
    return are_words(all, count, ENVIRONMENT_MOST_BYTES, "environment", error);
}

static bool remote_options_validate(const JobSpec *spec, struct error *error)
{
    if (spec->n_fetch > MOST_FETCH_PATTERNS)
        return FAIL(error, "a job can name at most %d paths to fetch; name their folder instead",
                    MOST_FETCH_PATTERNS);
    for (size_t i = 0; i < spec->n_fetch; i++)
        if (!is_path(spec->fetch[i], error))
            return false;
    return are_variables(spec->variables, spec->n_variables, error) &&
           (!spec->terminal || terminal_validate(spec->terminal, error));
}

bool mail_address_is_plain(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == text || at[-1] == ',' || !strchr("@._+-,", *at)))
            return false;
    return strlen(text) <= JOB_NAME_MOST_BYTES;
}

static bool slurm_options_validate(const JobSpec *spec, struct error *error)
{
    if ((unsigned)spec->open_mode > OPEN_MODE__OPEN_MODE_TRUNCATE)
        return FAIL(error, "this version does not know the job's --open-mode; upgrade gpool");
    if (!text_fits(spec->comment, COMMENT_MOST_BYTES))
        return FAIL(error, "a comment must be UTF-8 text of at most %d bytes", COMMENT_MOST_BYTES);
    if (spec->mail && !mail_address_is_plain(spec->mail->address))
        return FAIL(error, "'%s' is not a mail address", spec->mail->address);
    return (!spec->mail || has_only_known_fields(&spec->mail->base, error)) &&
           are_variables(spec->slurm_variables, spec->n_slurm_variables, error);
}

static bool replica_mode_validate(const JobSpec *spec, struct error *error)
{
    if (spec->replica_mode != REPLICA_MODE__REPLICA_MODE_LINES &&
        spec->replica_mode != REPLICA_MODE__REPLICA_MODE_LINES_WITH_IDS &&
        spec->replica_mode != REPLICA_MODE__REPLICA_MODE_NATIVE)
        return FAIL(error, "this kind of replica is not known here; upgrade gpool");
    if (!text_is_name(spec->name))
        return FAIL(error, "'%s' cannot be a service's name; " NAME_RULE, spec->name);
    if (spec->signal && spec->signal->only_first_process)
        return FAIL(error, "--signal: a replica's first process is gpool's own; leave out B:");
    return spec_task_count(spec) <= MOST_REPLICAS ||
           FAIL(error, "a service has at most %d replicas", MOST_REPLICAS);
}

bool spec_validate(const JobSpec *spec, struct error *error)
{
    if (!has_only_known_fields(&spec->base, error))
        return false;
    if (!text_fits(spec->name, JOB_NAME_MOST_BYTES))
        return FAIL(error, "a job's name must be UTF-8 text of at most %d bytes",
                    JOB_NAME_MOST_BYTES);
    if (!spec->sealed.len && (!spec->n_argv || !spec->argv[0].len))
        return FAIL(error, "the job's command is empty");
    if (!spec->max_attempts || spec->max_attempts > MOST_ATTEMPTS)
        return FAIL(error, "a job must allow 1 to %d attempts", MOST_ATTEMPTS);
    if (spec->replica_mode && !replica_mode_validate(spec, error))
        return false;
    for (size_t i = 0; i < spec->n_sites; i++)
        if (!text_is_name(spec->sites[i]))
            return FAIL(error, "'%s' cannot be a site's name", spec->sites[i]);
    return are_words(spec->argv, spec->n_argv, COMMAND_MOST_BYTES, "command", error) &&
           is_path(spec->directory, error) && is_path(spec->output, error) &&
           is_path(spec->error, error) && resources_validate(spec->resources, error) &&
           array_validate(spec, error) && scheduling_options_validate(spec, error) &&
           remote_options_validate(spec, error) && slurm_options_validate(spec, error);
}

bool file_manifest_validate(const FileManifest *manifest, struct error *error)
{
    return has_only_known_fields(&manifest->base, error) &&
           ((manifest->index.len <= FILE_MANIFEST_MOST_INDEX_BYTES &&
             manifest->n_samples <= FILE_MANIFEST_MOST_SAMPLES &&
             manifest->bytes <= SIZE_MAX_MIB * MIB_BYTES &&
             strlen(manifest->note) <= NOTE_MOST_BYTES) ||
            FAIL(error, "the list of the job's files is malformed"));
}

bool context_validate(const JobContext *context, struct error *error)
{
    if (context->script.len > SCRIPT_MOST_BYTES || blob_has_nul(context->script))
        return FAIL(error, "a script must be text of at most %d KiB", SCRIPT_MOST_BYTES / 1024);
    if (strlen(context->host) > HOST_NAME_MAX)
        return FAIL(error, "the name of the submitter's host is too long");
    if (!text_fits(context->interpreter, NAME_MAX_BYTES))
        return FAIL(error, "the name of the script's interpreter is too long");
    for (size_t i = 0; i < context->n_limits; i++) {
        if (!has_only_known_fields(&context->limits[i]->base, error))
            return false;
        if (rlimit_of_name(context->limits[i]->name) < 0)
            return FAIL(error, "a resource limit is of an unknown kind; upgrade gpool here");
    }
    return has_only_known_fields(&context->base, error) && is_path(context->script_folder, error) &&
           (!context->manifest || file_manifest_validate(context->manifest, error)) &&
           is_path(context->directory, error) &&
           are_words(context->environment, context->n_environment, ENVIRONMENT_MOST_BYTES,
                     "environment", error);
}

JobSpec *spec_unpack(struct arena *arena, blob packed, struct error *error)
{
    JobSpec *spec = codec_unpack(arena, &job_spec__descriptor, packed);

    if (!spec)
        error_set(error, "the job's description is malformed");
    return spec && spec_validate(spec, error) ? spec : NULL;
}

JobContext *context_unpack(struct arena *arena, blob packed, struct error *error)
{
    JobContext *context = codec_unpack(arena, &job_context__descriptor, packed);

    if (!context)
        error_set(error, "the job's environment is malformed");
    return context && context_validate(context, error) ? context : NULL;
}
