#include "tools/slurm/job_values.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "proto/model/cost.h"
#include "tools/jobspec/slurm_forms.h"
#include "tools/print/job_terms.h"
#include "tools/slurm/duration.h"

#define NOT_SET "(null)"

static const char *number(struct arena *arena, int64_t value)
{
    return arena_printf(arena, "%" PRId64, value);
}

static const char *or_not_set(const char *text)
{
    return *text ? text : NOT_SET;
}

static const char *moment(struct arena *arena, int64_t moment_us, const char *otherwise)
{
    if (!moment_us)
        return otherwise;

    char *text = arena_strdup(arena, format_moment(moment_us).text);

    text[strcspn(text, " ")] = 'T';
    return text;
}

static const char *size(struct arena *arena, uint64_t mib)
{
    const char *unit = "MGT";

    for (; mib && mib % 1024 == 0 && unit[1]; unit++)
        mib /= 1024;
    return arena_printf(arena, "%" PRIu64 "%.*s", mib, mib > 0, unit);
}

static bool has_started(const JobInfo *job)
{
    return job->record->started_us && job->record->state != JOB_STATE__PENDING;
}

static uint32_t cpus_of(const JobInfo *job)
{
    return has_started(job) ? job->record->cpus : MAX(job->resources->cpus, 1);
}

static const char *size_value(struct arena *arena, const JobInfo *job, enum job_value which)
{
    const Resources *wanted = job->resources;
    const Usage *usage = job->record->usage;
    uint64_t mib = has_started(job) ? job->record->mem_mib : wanted->mem_mib;

    switch (which) {
    case JOB_CPUS:
        return number(arena, cpus_of(job));
    case JOB_MEMORY:
        return size(arena, mib);
    case JOB_GRES:
        return wanted->gpus ? arena_printf(arena, "gres:gpu:%s%s%u", wanted->gpu_model,
                                           *wanted->gpu_model ? ":" : "", wanted->gpus)
                            : "N/A";
    case JOB_PEAK_MEMORY:
        return usage && usage->peak_mem_mib >= 0
                   ? arena_printf(arena, "%" PRId64 "K", usage->peak_mem_mib * 1024)
                   : "";
    default:
        if (which == JOB_GRANTED_TRES && !has_started(job))
            return "";
        return arena_printf(arena, "cpu=%u%s%s,node=1%s%s", cpus_of(job), mib ? ",mem=" : "",
                            mib ? size(arena, mib) : "", wanted->gpus ? ",gres/gpu=" : "",
                            wanted->gpus ? number(arena, wanted->gpus) : "");
    }
}

static const char *limit_value(struct arena *arena, int64_t limit_s, int64_t elapsed_s,
                               enum job_value which)
{
    if (!limit_s)
        return "UNLIMITED";
    if (which == JOB_LIMIT_MINUTES)
        return number(arena, howmany(limit_s, MINUTE_S));
    if (which == JOB_LIMIT_LONG)
        return duration_long(arena, limit_s);
    return duration_short(arena, which == JOB_LEFT_SHORT ? MAX(limit_s - elapsed_s, 0) : limit_s);
}

static const char *time_value(struct arena *arena, const struct job_row *row, enum job_value which)
{
    const JobRecord *record = row->job->record;
    int64_t started_us = has_started(row->job) ? record->started_us : 0;
    int64_t elapsed_s = attempt_ran_us(record, row->now_us) / SECOND_US;
    int64_t limit_s = job_info_terms(row->job).time_limit_s;

    switch (which) {
    case JOB_SUBMITTED:
        return moment(arena, row->job->submitted_us, "Unknown");
    case JOB_STARTED:
        return moment(arena, started_us, "Unknown");
    case JOB_ENDED:
        return moment(arena, record->ended_us, "Unknown");
    case JOB_START_OR_NA:
        return moment(arena, started_us, "N/A");
    case JOB_EXPECTED_END:
        return moment(arena,
                      record->ended_us || !started_us || !limit_s
                          ? record->ended_us
                          : started_us + limit_s * SECOND_US,
                      "N/A");
    case JOB_ELAPSED_SHORT:
        return duration_short(arena, elapsed_s);
    case JOB_ELAPSED_LONG:
        return duration_long(arena, elapsed_s);
    case JOB_ELAPSED_SECONDS:
        return number(arena, elapsed_s);
    case JOB_CPU_LONG:
        return duration_long(arena, elapsed_s * record->cpus);
    case JOB_CPU_SECONDS:
        return number(arena, elapsed_s * record->cpus);
    case JOB_USED_CPU_LONG:
        return duration_long(arena, record->usage ? MAX(record->usage->cpu_us, 0) / SECOND_US : 0);
    default:
        return limit_value(arena, limit_s, elapsed_s, which);
    }
}

static const char *dependencies_of(struct arena *arena, const JobSpec *spec)
{
    struct buffer text = {0};

    for (size_t i = 0; i < spec->n_dependencies; i++) {
        const Dependency *each = spec->dependencies[i];

        buffer_printf(&text, "%s%s",
                      !i                     ? ""
                      : spec->any_dependency ? "?"
                                             : ",",
                      dependency_kind_name(each->kind));
        if (each->job_id)
            buffer_printf(&text, ":%" PRIu64, each->job_id);
        if (each->has_index)
            buffer_printf(&text, "_%u", each->index);
        if (each->delay_s)
            buffer_printf(&text, "+%u", howmany(each->delay_s, MINUTE_S));
    }

    const char *kept = arena_strdup(arena, or_not_set(buffer_text(&text)));

    buffer_free(&text);
    return kept;
}

static const char *variable_or_1(struct arena *arena, const JobSpec *spec, const char *prefix)
{
    for (size_t i = 0; i < spec->n_slurm_variables; i++) {
        const char *variable = blob_text(arena, spec->slurm_variables[i]);

        if (text_starts_with(variable, prefix))
            return variable + strlen(prefix);
    }
    return "1";
}

static const char *whole_path(struct arena *arena, const JobInfo *job, blob file)
{
    const char *path = blob_text(arena, file);

    return !*path || *path == '/'
               ? or_not_set(path)
               : arena_printf(arena, "%s/%s", blob_text(arena, job->directory), path);
}

static const char *private_value(struct arena *arena, const JobInfo *job, enum job_value which)
{
    if (!job)
        return NOT_SET;
    switch (which) {
    case JOB_COMMAND:
        return job->script.len || !job->n_argv ? blob_text(arena, job->script)
                                               : blob_text(arena, job->argv[0]);
    case JOB_DIRECTORY:
        return blob_text(arena, job->directory);
    case JOB_OUTPUT:
        return whole_path(arena, job, job->output);
    case JOB_ERROR:
        return whole_path(arena, job, job->error.len ? job->error : job->output);
    case JOB_DEPENDENCY:
        return dependencies_of(arena, job->spec);
    case JOB_NICE:
        return number(arena, job->spec->nice);
    case JOB_REQUEUE:
        return job->spec->refuses_requeue ? "0" : "1";
    default:
        return variable_or_1(arena, job->spec,
                             which == JOB_TASKS ? "SLURM_NTASKS=" : "SLURM_CPUS_PER_TASK=");
    }
}

/* Returns Slurm's CODE:SIGNAL, of which at most one is not 0. */
static const char *exit_code_of(struct arena *arena, const JobRecord *record)
{
    uint32_t code = record->exited ? record->exit_code : 0;
    bool by_signal = code > SIGNAL_EXIT_BASE && code < SIGNAL_EXIT_BASE + NSIG &&
                     (record->state != JOB_STATE__FAILED || strstr(record->reason, "by signal"));

    return by_signal ? arena_printf(arena, "0:%u", code - SIGNAL_EXIT_BASE)
                     : arena_printf(arena, "%u:0", code);
}

/* A reason is always one word, because programs split these lines at spaces. */
static const char *reason_of(const JobRecord *record)
{
    switch (record->state) {
    case JOB_STATE__PENDING:
        return record->held && strchr(record->reason, ' ') ? "JobHeldAdmin"
               : *record->reason                           ? record->reason
                                                           : "None";
    case JOB_STATE__FAILED:
        return record->exited ? "NonZeroExitCode" : "JobLaunchFailure";
    case JOB_STATE__TIMEOUT:
        return "TimeLimit";
    case JOB_STATE__OUT_OF_MEMORY:
        return "OutOfMemory";
    case JOB_STATE__NODE_FAIL:
        return "NodeDown";
    default:
        return "None";
    }
}

static const char *id_value(struct arena *arena, const struct job_row *row, enum job_value which)
{
    const JobInfo *job = row->job;
    const char *array = number(arena, (int64_t)(job->in_array ? job->group_id : job->id));

    if (which == JOB_ARRAY_INDEX)
        return row->indices ? row->indices : job->in_array ? number(arena, job->index) : "N/A";
    if (which == JOB_RAW_ID && !row->indices && !row->stands_for_array)
        return number(arena, (int64_t)job->id);
    if (which != JOB_ID || !job->in_array)
        return array;
    return row->indices ? arena_printf(arena, "%s_[%s]", array, row->indices)
                        : arena_printf(arena, "%s_%u", array, job->index);
}

static const char *plain_value(struct arena *arena, const JobInfo *job, enum job_value which)
{
    const JobRecord *record = job->record;
    const char *node = has_started(job) ? job->node : "";

    switch (which) {
    case JOB_NAME:
        return job->name;
    case JOB_USER:
        return job->user;
    case JOB_ACCOUNT:
        return job_info_terms(job).account;
    case JOB_QOS:
        return *job_info_terms(job).qos ? job_info_terms(job).qos : "normal";
    case JOB_PARTITION:
        return selection_job_partition(arena, job);
    case JOB_COMMENT:
        return job->comment;
    case JOB_CLUSTER:
        return *job->site ? job->site : job->user_site;
    case JOB_STATE:
        return job_state_name(record->state);
    case JOB_STATE_CODE:
        return selection_state_code(record->state);
    case JOB_REASON:
        return reason_of(record);
    case JOB_EXIT_CODE:
        return exit_code_of(arena, record);
    case JOB_RESTARTS:
        return number(arena, record->attempts - (has_started(job) && record->attempts));
    case JOB_PRIORITY:
        return number(arena, record->priority);
    case JOB_NODE:
        return node;
    case JOB_NODE_OR_REASON:
        return record->state == JOB_STATE__PENDING || strcmp(reason_of(record), "None") != 0
                   ? arena_printf(arena, "(%s)", reason_of(record))
                   : node;
    case JOB_NODE_OR_NONE:
        return *node ? node : "None assigned";
    case JOB_NODE_COUNT:
        return "1";
    case JOB_WANTED_NODES:
        return or_not_set(job->resources->nodes);
    case JOB_EXCLUDED_NODES:
        return or_not_set(job->resources->excluded_nodes);
    case JOB_FEATURES:
        return or_not_set(job->resources->constraint);
    default:
        return NOT_SET;
    }
}

const char *job_value(struct arena *arena, void *row, int field_id)
{
    struct job_row *at = row;

    return field_id >= JOB_COMMAND     ? private_value(arena, selection_row_details(at), field_id)
           : field_id >= JOB_SUBMITTED ? time_value(arena, at, field_id)
           : field_id >= JOB_CPUS      ? size_value(arena, at->job, field_id)
           : field_id >= JOB_NAME      ? plain_value(arena, at->job, field_id)
                                       : id_value(arena, at, field_id);
}
