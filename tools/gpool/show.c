/* gpool show: prints the details of one job. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "proto/model/cost.h"
#include "proto/model/names.h"
#include "tools/client/job_details.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/job_texts.h"
#include "tools/jobspec/shell_words.h"
#include "tools/print/job_terms.h"
#include "tools/print/json.h"
#include "tools/print/table.h"
#include "tools/submit/arguments.h"
#include "tools/submit/group_counts.h"

static void add_line(struct table *table, const char *label, const char *text)
{
    if (!*text)
        return;
    table_cell(table, "%s", label);
    table_cell(table, "%s", text);
}

static void add_time(struct table *table, const char *label, int64_t time_us)
{
    time_t seconds = time_us / SECOND_US;
    char text[64] = "";
    struct tm parts;

    if (time_us && localtime_r(&seconds, &parts))
        strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S %Z", &parts);
    add_line(table, label, text);
}

static void add_resources(struct table *table, const JobInfo *job)
{
    const JobRecord *record = job->record;
    uint32_t cpus = record->cpus ? record->cpus : job->resources->cpus;
    uint64_t mem_mib = record->mem_mib ? record->mem_mib : job->resources->mem_mib;

    if (*job->node)
        add_line(table, "Node",
                 arena_printf(&table->arena, "%s, at site %s%s", name_split(job->node).name,
                              job->site, job->unreachable ? " (unreachable)" : ""));
    add_line(table, "Partition", job_info_terms(job).partition);
    add_line(table, "QoS", job_info_terms(job).qos);
    add_line(table, "GPUs", job_gpus_text(&table->arena, job));
    for (size_t i = 0; i < record->n_gpu_uuids; i++)
        add_line(table, "", record->gpu_uuids[i]);
    add_line(table, "Cores", cpus ? arena_printf(&table->arena, "%u", cpus) : "");
    add_line(table, "Memory", mem_mib ? format_size(mem_mib).text : "");
    add_line(table, "Time limit", job_limit_text(job, "none").text);
}

static void add_command(struct table *table, const JobInfo *job)
{
    struct arena *arena = &table->arena;
    struct buffer line = {0};

    for (size_t i = 0; i < job->n_argv; i++)
        buffer_printf(&line, "%s%s", i ? " " : "",
                      shell_words_quote(arena, blob_text(arena, job->argv[i])));
    add_line(table, "Command", buffer_text(&line));
    buffer_free(&line);
    add_line(table, "Directory", blob_text(arena, job->directory));
    add_line(table, "Output", blob_text(arena, job->output));
    add_line(table, "Errors", blob_text(arena, job->error));
    if (job->record->has_outputs)
        add_line(table, "Files",
                 arena_printf(arena, "get them with 'gpool fetch %" PRIu64 "'", job->id));
}

static void add_memory(struct table *table, const char *label, int64_t now_mib, int64_t peak_mib)
{
    if (now_mib >= 0 && peak_mib >= 0)
        add_line(table, label,
                 arena_printf(&table->arena, "%s, at most %s", format_size((uint64_t)now_mib).text,
                              format_size((uint64_t)peak_mib).text));
    else if (peak_mib >= 0)
        add_line(table, label,
                 arena_printf(&table->arena, "at most %s", format_size((uint64_t)peak_mib).text));
}

static void add_usage(struct table *table, const Usage *usage)
{
    struct arena *arena = &table->arena;

    if (usage->cpu_us >= 0)
        add_line(table, "Core time", format_duration((uint64_t)(usage->cpu_us / SECOND_US)).text);
    add_memory(table, "Memory used", usage->mem_mib, usage->peak_mem_mib);
    add_memory(table, "GPU memory", usage->gpu_mem_mib, usage->peak_gpu_mem_mib);
    if (usage->mean_gpu_percent >= 0)
        add_line(table, "GPUs busy",
                 arena_printf(arena, "%s%" PRId64 "%% on average",
                              usage->gpu_percent < 0
                                  ? ""
                                  : arena_printf(arena, "%" PRId64 "%%, ", usage->gpu_percent),
                              usage->mean_gpu_percent));
}

static void add_earlier_attempts(struct table *table, const JobInfo *job)
{
    for (size_t i = 0; i < job->n_earlier && job->earlier[i]->record; i++) {
        const JobRecord *record = job->earlier[i]->record;

        add_line(table, arena_printf(&table->arena, "Attempt %u", record->attempts),
                 arena_printf(&table->arena, "%s on %s: %s", job_elapsed_text(record, 0).text,
                              job->earlier[i]->node, record->reason));
    }
}

static void add_cost(struct table *table, const JobInfo *job, const char *currency)
{
    if (job->cost || cost_per_hour(job->record->terms))
        add_line(table, "Cost",
                 arena_printf(&table->arena, "%s%s, to account %s",
                              money_label(job->cost, currency).text,
                              job_state_is_final(job->record->state) ? "" : " so far",
                              job_info_terms(job).account));
}

static void print_job(const JobInfo *job, const JobList *list, const struct group_counts *counts)
{
    const JobRecord *record = job->record;
    struct table table;
    struct arena *arena = &table.arena;

    table_start_plain(&table, 2);
    add_line(&table, "Job", arena_printf(arena, "%" PRIu64, job->id));
    if (job->group_id)
        add_line(&table, job->in_array ? "Array" : "Batch",
                 arena_printf(arena, "%" PRIu64 ", of %u job%s; this one is %" PRIu64 "_%u",
                              job->group_id, job->group_size, plural(job->group_size),
                              job->group_id, job->index));
    add_line(&table, "All jobs", group_counts_text(arena, counts));
    add_line(&table, "Not completed", group_counts_unsuccessful(arena, counts));
    add_line(&table, "Name", job->name);
    add_line(&table, "Comment", job->comment);
    add_line(&table, "User", job->user);
    add_line(&table, "State", job_state_name(record->state));
    add_line(&table, "Reason", record->reason);
    add_line(&table, "Warning", job->warning);
    add_line(&table, "Ended by", record->ended_by);
    add_line(&table, "Ordinal", job->ordinal ? arena_printf(arena, "%u", job->ordinal) : "");
    add_line(&table, "Exit code",
             record->exited ? arena_printf(arena, "%u", record->exit_code) : "");
    add_resources(&table, job);
    add_time(&table, "Submitted", job->submitted_us);
    add_time(&table, "Started", record->started_us);
    add_time(&table, "Ended", record->ended_us);
    add_line(&table, "Run time",
             record->started_us ? job_elapsed_text(record, list->now_us).text : "");
    add_cost(&table, job, list->currency);
    if (record->usage)
        add_usage(&table, record->usage);
    add_earlier_attempts(&table, job);
    add_command(&table, job);
    table_print(&table);
}

static void print_json(const JobInfo *job, const struct group_counts *counts)
{
    json_t *out = json_of_job(job);

    json_set(out, "counts", group_counts_json(counts));
    json_print(out);
}

int command_show(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool show",
        "[--json] ID",
        "Show one of your jobs. ID_INDEX means one task of an array. For the id of a whole array "
        "or\n"
        "batch, this shows its first job and counts all of its jobs by state.",
        "gpool show 12",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    JobRef ref = job_ref_parse(&usage, flags_parse(&usage, argc, argv, &as_json, 1, 1).words[0]);
    const Message *reply = context_ask(context, MESSAGE_OF(SHOW, show, &ref), MESSAGE__BODY_JOBS);
    JobInfo *job = reply && reply->jobs->n_jobs ? reply->jobs->jobs[0] : NULL;
    struct group_counts counts;
    struct signed_job signed_job;

    if (reply && !job_info_is_whole(job))
        error_set(&context->error, "the broker's reply is not understood; upgrade gpool");
    if (!job_info_is_whole(job) ||
        !job_details_unseal(&context->client, &context->arena, &ref, job, &signed_job,
                            &context->error) ||
        !group_counts_fetch(context, &ref, job, &counts))
        return context_fail(context);
    if (!signed_job.key && !signed_job.doubt)
        job_log_unsealed(job->id);
    if (as_json)
        print_json(job, &counts);
    else
        print_job(job, reply->jobs, &counts);
    return signed_job_is_proven(&signed_job, &context->error) ? EXIT_SUCCESS
                                                              : context_fail(context);
}
