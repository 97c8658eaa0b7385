#include "tools/submit/submit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "tools/files/send.h"
#include "tools/jobspec/command.h"
#include "tools/jobspec/directives.h"
#include "tools/jobspec/exports.h"
#include "tools/jobspec/script_kinds.h"
#include "tools/jobspec/script_warnings.h"
#include "tools/jobspec/sent_paths.h"
#include "tools/print/json.h"
#include "tools/submit/await.h"
#include "tools/submit/price.h"
#include "tools/submit/request_json.h"

static const struct usage submit_usage = {
    .command = "gpool submit",
    .synopsis = "[OPTIONS] SCRIPT [ARGS...] | -- COMMAND [ARGS...] | --batch FILE",
    .summary =
        "Queue a job and print its id. The job runs at your site, in this directory, with your\n"
        "current environment. If --site allows another site, it gets only the variables that "
        "--env\n"
        "names. A script is copied now, so editing it later does not change the job. Its #SBATCH "
        "and\n"
        "#GPOOL lines can give options too, and most of Slurm's other options are accepted.\n"
        "In a --batch file, ~, $NAME and wildcards are expanded now, as at your prompt.",
    .example = "gpool submit -G a100:2 -t 12h --array 0-9 train.sh",
    .flags = job_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
};

static JobSpec *make_spec(struct context *context, const struct submitter *submitter,
                          const char **values, struct operands job)
{
    const struct usage *usage = submitter->usage;
    JobSpec *spec =
        job_spec_default_site(values, &context->error)
            ? job_spec_from_options(&context->arena, values, job.words, job.count, &context->error)
            : NULL;

    if (!spec)
        usage_error(usage, "%s", context->error.text);
    if (values[OPTION_SKIP] && !values[OPTION_SEND])
        usage_error(usage, "--skip leaves files out of --send, so it needs --send too");
    if (values[OPTION_PTY] && (!submitter->watch || values[OPTION_OUTPUT] || values[OPTION_ERROR]))
        usage_error(usage, "--pty is for 'gpool run', without -o and -e; 'gpool shell' opens a "
                           "terminal in any job");
    return spec;
}

/* Uploads the planned files. With --dry-run it only counts them. */
static bool send_planned(struct context *context, struct draft *draft, const char **values,
                         struct send_plan *plan)
{
    FileManifest *manifest = NULL;

    sent_paths_make_relative(draft, plan);
    if (values[OPTION_DRY_RUN])
        manifest = arena_copy(&draft->arena,
                              &(FileManifest){PROTOBUF_C_MESSAGE_INIT(&file_manifest__descriptor),
                                              .bytes = plan->bytes, .files = plan->files},
                              sizeof(FileManifest));
    else if (context_client(context) &&
             client_has_own_key(&context->client, "send files", &context->error))
        manifest = send_upload(plan, &context->client.member, &context->error);
    draft_set_manifest(draft, manifest);
    return manifest != NULL;
}

static bool send_files(struct context *context, struct draft *draft, const char **values)
{
    struct send_plan plan;

    if (!values[OPTION_SEND])
        return true;

    bool sent =
        send_plan_make(&plan, &draft->arena, blob_text(&draft->arena, draft->context.directory),
                       values[OPTION_SEND], values[OPTION_SKIP], values[OPTION_DRY_RUN],
                       &context->error) &&
        send_planned(context, draft, values, &plan);

    send_plan_free(&plan);
    return sent;
}

static int print_draft(const struct draft *draft, bool as_list)
{
    for (size_t i = 0; i < draft->specs.len; i++) {
        struct arena arena = {0};
        json_t *request = json_of_request(
            codec_unpack(&arena, &job_spec__descriptor, draft->specs.items[i]), &draft->context);

        if (as_list)
            json_print_item(i, request);
        else
            json_print(request);
        arena_free(&arena);
    }
    if (as_list)
        json_end_list(draft->specs.len);
    return EXIT_SUCCESS;
}

const Submitted *submit_send(struct context *context, struct draft *draft)
{
    struct client *client = context_client(context);
    const Submitted *submitted = client ? draft_submit(draft, client, &context->error) : NULL;

    if (submitted)
        price_mention(submitted, draft->is_trial);
    if (submitted && draft->portable_count)
        log_line("note: this job may run at another site, so wherever it runs, it gets only the "
                 "variables that you pass with --env NAME");
    return submitted;
}

/*
 * Waits for a submission to end. Returns its jobs' highest exit code, and at least 1 if any failed.
 */
static int await_end(struct context *context, uint64_t id)
{
    JobRef ref = JOB_REF__INIT;

    fflush(stdout);
    ref.id = id;

    const Waited *waited = await_jobs(context, &ref);

    if (!waited || !waited->failure_count)
        return waited ? EXIT_SUCCESS : context_fail(context);
    /* A job that never ran has no output that could say why. */
    for (size_t i = 0; i < waited->n_failures; i++)
        if (job_info_is_whole(waited->failures[i]) && !waited->failures[i]->record->attempts)
            await_log_failure(waited->failures[i]);
    context_mark_seen(context, waited->span);
    return (int)MAX(EXIT_FAILURE, waited->highest_exit_code);
}

static int send_and_print(struct context *context, struct draft *draft, const char **values,
                          bool as_sbatch)
{
    if (context_client(context))
        context->client.asks_last = !values[OPTION_WAIT];

    const Submitted *submitted = submit_send(context, draft);

    if (!submitted)
        return context_fail(context);
    if (draft->is_trial) {
        log_line("the broker would accept %s; nothing was submitted",
                 submitted->count > 1 ? "these jobs" : "this job");
        return EXIT_SUCCESS;
    }
    if (values[OPTION_JSON])
        json_print(json_pack("{sIsiso}", "id", (json_int_t)submitted->id, "jobs", submitted->count,
                             "price", json_of_quote(submitted->quote)));
    else if (!values[OPTION_QUIET] || values[OPTION_PARSABLE])
        printf("%s%" PRIu64 "\n",
               as_sbatch && !values[OPTION_PARSABLE] ? "Submitted batch job " : "", submitted->id);
    if (values[OPTION_SEND] && !values[OPTION_QUIET])
        log_line("the job runs in a copy of these files; follow it with 'gpool logs -f %" PRIu64
                 "', and get its outputs with 'gpool fetch %" PRIu64 "'",
                 submitted->id, submitted->id);
    return values[OPTION_WAIT] ? await_end(context, submitted->id) : EXIT_SUCCESS;
}

static void warn_of_late_gpus(struct operands script)
{
    for (int i = 1; i < script.count; i++) {
        const char *word = script.words[i];

        if (text_starts_with(word, "-G") || text_starts_with(word, "--gpus") ||
            text_starts_with(word, "--gres"))
            log_line("warning: the job gets no GPU, since %s comes after the script's name and is "
                     "passed to the script; put gpool's options before the name",
                     word);
    }
}

/*
 * Fills in the options that the command line did not give: first from SBATCH_* variables, then from
 * the script's directives. Returns an exit status.
 */
static int take_script_options(struct context *context, const struct usage *usage,
                               const struct draft *draft, const char *name, const char **values)
{
    const char *in_script[JOB_OPTION_COUNT] = {0}, *in_environment[JOB_OPTION_COUNT] = {0};
    enum directives_result result =
        values[OPTION_WRAP]
            ? DIRECTIVES_READ
            : directives_read(&context->arena, draft->script, name, in_script, &context->error);

    if (result) {
        context_fail(context);
        return result == DIRECTIVES_BAD_OPTION ? MAX(usage->wrong_status, EXIT_FAILURE)
                                               : EXIT_FAILURE;
    }
    for (int option = 0; option < JOB_OPTION_COUNT; option++) {
        const char *variable = job_flag_variable(option),
                   *value = variable ? getenv(variable) : NULL;

        if (value && (!job_flags[option].value || option == OPTION_EXCLUSIVE))
            in_environment[option] = "";
        else if (value && *value && !job_spec_check_option(option, value, &context->error))
            usage_error(usage, "%s: %s", variable, context->error.text);
        else if (value && *value)
            in_environment[option] = value;
    }
    job_flags_fall_back(&context->arena, values, in_environment);
    job_flags_fall_back(&context->arena, values, in_script);
    return EXIT_SUCCESS;
}

static int read_script(struct context *context, const struct submitter *submitter,
                       struct draft *draft, const char *path, const char **values)
{
    if (values[OPTION_WRAP])
        draft_set_script(draft, arena_printf(&context->arena, "%s\n", values[OPTION_WRAP]));
    else if (!draft_read_script(draft, path, &context->error)) {
        log_line("%s%s", context->error.text,
                 draft->script || submitter->is_sbatch
                     ? ""
                     : "; name a script, or put -- before a command");
        return EXIT_FAILURE;
    }
    return take_script_options(context, submitter->usage, draft, script_label(path), values);
}

static bool take_environment(struct draft *draft, const char **values, struct error *error)
{
    job_flags_note(values, draft->noted);
    if (values[OPTION_EXPORT])
        exports_filter(values[OPTION_EXPORT], &draft->context);
    draft->is_trial = values[OPTION_TEST_ONLY] != NULL;
    return propagate_parse(&draft->arena, values[OPTION_PROPAGATE], &draft->context, error);
}

static int fill_and_send(struct context *context, const struct submitter *submitter,
                         struct draft *draft, const char **values, struct operands job)
{
    const char *batch = values[OPTION_BATCH], *path = job.words[0];
    int status = batch || job.after_dashes ? EXIT_SUCCESS
                                           : read_script(context, submitter, draft, path, values);

    if (status)
        return status;

    /*
     * For a batch this only checks the command line's options, so that no line is blamed for them.
     */
    JobSpec *spec = make_spec(context, submitter, values, job);

    /* From here on the job depends on where its site is, which the broker's welcome confirms. */
    if (draft->client)
        context_client(context);
    if (submitter->complete_spec && !submitter->complete_spec(context, draft, spec, values))
        return context_fail(context);
    if (!job_sites_are_unambiguous(draft->client, values[OPTION_SITE], &context->error) ||
        !take_environment(draft, values, &context->error))
        return context_fail(context);
    if (!batch && !job.after_dashes && !values[OPTION_WRAP])
        script_note_folder(&draft->arena, &draft->context, path, values[OPTION_SEND]);
    if (values[OPTION_CPUS_PER_GPU] && !batch && !spec->resources->gpus)
        log_line("note: --cpus-per-gpu has no effect: the job asks for no GPU");
    if (batch && !draft_read_batch(draft, batch, values, &context->error))
        return context_fail(context);
    if (!batch)
        draft_add(draft, spec);
    if (draft->script)
        script_warn(draft->script, script_label(path), spec->resources->gpus > 0);
    if (draft->script && !spec->resources->gpus)
        warn_of_late_gpus(job);
    if (!send_files(context, draft, values))
        return context_fail(context);
    if (values[OPTION_DRY_RUN])
        return print_draft(draft, batch);
    return submitter->watch && !draft->is_trial
               ? submitter->watch(context, draft, spec)
               : send_and_print(context, draft, values, submitter->is_sbatch);
}

int submit_job(struct context *context, const struct submitter *submitter, const char **values,
               struct operands job)
{
    static char *batch_name = "batch", *wrap_name = "wrap";
    const struct usage *usage = submitter->usage;
    struct draft draft;

    if (values[OPTION_BATCH] && (job.count || values[OPTION_ARRAY] || values[OPTION_WRAP]))
        usage_error(usage, "--batch takes its jobs from the file; give no command or --array");
    if (values[OPTION_WRAP] && (job.count || !*values[OPTION_WRAP]))
        usage_error(usage, "--wrap takes a line of shell, in quotes, and no script");
    if (values[OPTION_BATCH] || values[OPTION_WRAP])
        job = (struct operands){values[OPTION_WRAP] ? &wrap_name : &batch_name, 1};
    if (!job.count)
        usage_error(usage, "name a script, or put a command after --");
    if (job.after_dashes &&
        !job_command_take_variables(&context->arena, values, &job, &context->error))
        usage_error(usage, "%s", context->error.text);

    /* If the client cannot be opened, that is reported after any mistake in the job itself. */
    const struct client *client = values[OPTION_DRY_RUN] ? NULL : context_dial(context);
    int status = draft_start(&draft, client, &context->error)
                     ? fill_and_send(context, submitter, &draft, values, job)
                     : context_fail(context);

    draft_free(&draft);
    return status;
}

int command_submit(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&submit_usage, argc, argv, values, 0, INT32_MAX);

    return submit_job(context, &(struct submitter){&submit_usage}, values, job);
}
