#include "worker/libexec/supervisor/job.h"

#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "worker/libexec/supervisor/stopwatch.h"

#define SUBMIT_DIRECTORY "SLURM_SUBMIT_DIR="

/* Returns the list's strings as an array that ends in NULL, with room for `spare` more. */
static char **split_strings(struct arena *arena, blob list, size_t spare, size_t *count)
{
    char *at = (char *)list.data, *end = at + list.len;

    *count = 0;
    for (const char *each = at; each < end; each += strlen(each) + 1)
        ++*count;

    char **strings = ARENA_ARRAY(arena, char *, *count + spare + 1);

    for (size_t i = 0; i < *count; i++, at += strlen(at) + 1)
        strings[i] = at;
    return strings;
}

static void use_copy(struct job *job, struct arena *arena)
{
    job->directory = job->spec->copy;
    for (char **each = job->envp; *each; each++) {
        if (text_starts_with(*each, "PWD="))
            *each = arena_printf(arena, "PWD=%s", job->directory);
        else if (text_starts_with(*each, SUBMIT_DIRECTORY))
            *each = arena_printf(arena, SUBMIT_DIRECTORY "%s", job->directory);
    }
}

static struct job_cgroup_limits cgroup_limits_of(struct arena *arena, const LaunchSpec *spec)
{
    struct device_file *files = ARENA_ARRAY(arena, struct device_file, spec->n_allowed_devices);

    for (size_t i = 0; i < spec->n_allowed_devices; i++)
        files[i] =
            (struct device_file){spec->allowed_devices[i]->major, spec->allowed_devices[i]->minor};
    return (struct job_cgroup_limits){.mem_mib = spec->mem_mib,
                                      .cpus = spec->cpus,
                                      .cores = spec->cores,
                                      .core_count = (uint32_t)spec->n_cores,
                                      .majors = spec->filtered_majors,
                                      .major_count = (uint32_t)spec->n_filtered_majors,
                                      .files = files,
                                      .file_count = (uint32_t)spec->n_allowed_devices};
}

static struct soft_limits soft_limits_of(const LaunchSpec *spec)
{
    struct soft_limits limits = {0};

    for (size_t i = 0; i < spec->n_soft_limits; i++) {
        const SoftLimit *limit = spec->soft_limits[i];

        if (limit->resource < ARRAY_LEN(limits.values)) {
            limits.given |= 1U << limit->resource;
            limits.values[limit->resource] = limit->value;
        }
    }
    return limits;
}

void job_load(struct job *job, struct arena *arena, const LaunchSpec *spec)
{
    size_t argc;

    job->spec = spec;
    job->directory = spec->directory;
    job->argv = split_strings(arena, spec->arguments, 0, &argc);
    /* The supervisor adds the job socket's variables and SLURM_TASK_PID. */
    job->envp = split_strings(arena, spec->environment, JOB_SOCKET_MOST_VARIABLES + 1, &job->envc);
    job->limits = cgroup_limits_of(arena, spec);
    job->soft_limits = soft_limits_of(spec);
    job->report = (struct status_report){
        .id = {spec->job_id, spec->epoch, spec->serial}, .phase = STATUS_STARTED, .exit_code = -1};
    if (spec->sandbox.len)
        job->sandbox_request = arena_copy(arena, spec->sandbox.data, spec->sandbox.len);
    if (spec->in_copy)
        use_copy(job, arena);
}

void job_conclude(struct job *job, enum status_phase phase, const char *format, ...)
{
    if (job->report.phase != STATUS_STARTED)
        return;
    job->report.phase = phase;
    FORMAT_INTO(job->report.reason, format);
}

/* The phase is written last, so a supervisor that is killed leaves no half-written outcome. */
void job_save_report(const struct job *job, bool all_is_over)
{
    struct status_report body = job->report;
    struct stopwatch_reading time = stopwatch_read();

    job->status->report.phase = body.phase = STATUS_STARTED;
    body.ended_us = time.at_us;
    body.ran_us = time.ran_us;
    job->status->frozen_us = time.paused_us;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report = body;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report.has_orphans = !all_is_over;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report.phase = job->report.phase;
}
