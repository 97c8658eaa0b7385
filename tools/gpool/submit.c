/* gpool submit and gpool run. */
#include "tools/gpool/submit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/money.h"
#include "base/process.h"
#include "tools/client/draft.h"
#include "tools/client/snapshot.h"
#include "tools/gpool/fetch.h"
#include "tools/gpool/follow.h"
#include "tools/gpool/json.h"
#include "tools/gpool/shell.h"

static const struct usage submit_usage = {
    .command = "gpool submit",
    .synopsis = "[OPTIONS] SCRIPT [ARGS...] | -- COMMAND [ARGS...] | --batch FILE",
    .summary =
        "Queue a job and print its id. It runs in this directory, with this environment.\n"
        "A script is captured now, so it may be edited afterwards. Defaults are in brackets.",
    .example = "gpool submit -G a100:2 -t 12h --array 0-9 train.sh",
    .flags = job_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
};

static const struct usage run_usage = {
    .command = "gpool run",
    .synopsis = "[OPTIONS] -- COMMAND [ARGS...]",
    .summary =
        "Run a command as a job, stream its output and exit with its status.\n"
        "Ctrl-C cancels it. It gets no standard input without --pty, and takes no --array or\n"
        "--batch. What --fetch names is brought back when it ends.",
    .example = "gpool run -G 1 -- python train.py",
    .flags = job_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
};

JobSpec *submit_make_spec(struct context *context, const struct usage *usage, const char **values,
                          char **argv, int argc)
{
    JobSpec *spec = job_options_spec(&context->arena, values, argv, argc, &context->error);

    if (!spec)
        usage_error(usage, "%s", context->error.text);
    if (values[OPTION_EXCLUDE] && !values[OPTION_SEND])
        usage_error(usage, "--exclude leaves files out of --send, and there is none");
    if (values[OPTION_PTY] &&
        (usage != &run_usage || values[OPTION_OUTPUT] || values[OPTION_ERROR]))
        usage_error(usage, "--pty is for 'gpool run', without -o and -e; 'gpool shell' opens a "
                           "terminal in any job");
    return spec;
}

/* With --dry-run it only says what it would send. */
static bool send_files(struct context *context, struct draft *draft, const char **values)
{
    struct snapshot_plan plan;

    if (!values[OPTION_SEND])
        return true;
    if (!snapshot_plan(&plan, &draft->arena, blob_text(&draft->arena, draft->context.directory),
                       values[OPTION_SEND], values[OPTION_EXCLUDE], values[OPTION_DRY_RUN],
                       &context->error))
        return false;
    if (!values[OPTION_FETCH] && !values[OPTION_BATCH])
        log_line("without --fetch, what it writes in a copy of them is not kept");

    Parcel *parcel =
        values[OPTION_DRY_RUN]    ? arena_copy(&draft->arena,
                                               &(Parcel){PROTOBUF_C_MESSAGE_INIT(&parcel__descriptor),
                                                         .bytes = plan.bytes, .files = plan.files},
                                               sizeof(Parcel))
        : context_client(context) ? snapshot_send(&plan, &context->client.member, &context->error)
                                  : NULL;

    draft_set_parcel(draft, parcel);
    return parcel != NULL;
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

static void mention_price(const Submitted *submitted)
{
    const Quote *quote = submitted->quote;
    bool is_bounded = quote->most_in_all >= 0;

    log_line("%s costs %s an hour%s%s", submitted->count > 1 ? "each job" : "it",
             money_range_label(quote->least_per_hour, quote->most_per_hour, quote->currency).text,
             is_bounded ? ", and by its time limit at most " : "",
             is_bounded ? money_label(quote->most_in_all, quote->currency).text : "");
}

static const Submitted *send_draft(struct context *context, struct draft *draft)
{
    struct client *client = context_client(context);
    const Submitted *submitted = client ? draft_submit(draft, client, &context->error) : NULL;

    if (submitted && submitted->quote)
        mention_price(submitted);
    return submitted;
}

/* The handshake then runs while the job is read and signed. A failure shows again when it is sent.
 */
static void dial_ahead(struct context *context, const char **values)
{
    if (!values[OPTION_DRY_RUN] && !values[OPTION_BATCH] && !values[OPTION_SEND] &&
        context_client(context) && context->client.link.state == LINK_DOWN)
        link_dial(&context->client.link);
}

static int submit_draft(struct context *context, struct draft *draft, const char **values)
{
    if (!send_files(context, draft, values))
        return context_fail(context);
    if (values[OPTION_DRY_RUN])
        return print_draft(draft, values[OPTION_BATCH]);

    const Submitted *submitted = send_draft(context, draft);

    if (!submitted)
        return context_fail(context);
    if (values[OPTION_JSON])
        json_print(json_pack("{sIsiso}", "id", (json_int_t)submitted->id, "jobs", submitted->count,
                             "price", json_of_quote(submitted->quote)));
    else
        printf("%" PRIu64 "\n", submitted->id);
    return EXIT_SUCCESS;
}

static void warn_of_late_gpus(struct operands script)
{
    for (int i = 1; i < script.count; i++) {
        const char *word = script.words[i];

        if (strncmp(word, "-G", 2) == 0 || strncmp(word, "--gpus", strlen("--gpus")) == 0 ||
            strncmp(word, "--gres", strlen("--gres")) == 0)
            log_line("warning: the job gets no GPU, since %s after the script's name is the "
                     "script's own; gpool's options go before it",
                     word);
    }
}

int submit_spec(struct context *context, const JobSpec *spec, const char **values,
                struct operands job)
{
    const char *batch = values[OPTION_BATCH];
    struct draft draft;

    dial_ahead(context, values);

    bool ready = draft_start(&draft, &context->error);

    if (ready && batch)
        ready = draft_read_batch(&draft, batch, values, &context->error);
    else if (ready && !job.after_dashes)
        ready = draft_read_script(&draft, job.words[0], &context->error);
    if (!batch)
        draft_add(&draft, spec);
    if (ready && !job.after_dashes && !spec->resources->gpus)
        warn_of_late_gpus(job);

    int status = ready ? submit_draft(context, &draft, values) : context_fail(context);

    draft_free(&draft);
    return status;
}

int command_submit(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&submit_usage, argc, argv, values, 0, INT32_MAX);
    const char *batch = values[OPTION_BATCH];

    if (batch && (job.count || values[OPTION_ARRAY]))
        usage_error(&submit_usage,
                    "--batch takes its jobs from the file; give no command or --array");
    if (!batch && !job.count)
        usage_error(&submit_usage, "name a script, or put a command after --");

    /* For a batch this only checks the defaults, so that no line is blamed for them. */
    const JobSpec *spec = submit_make_spec(
        context, &submit_usage, values, batch ? (char *[]){"batch"} : job.words, MAX(job.count, 1));

    return submit_spec(context, spec, values, job);
}

static void mention_waiting(struct context *context, JobRef *ref)
{
    const Message *reply = context_ask(context, MESSAGE_OF(SHOW, show, ref), MESSAGE__BODY_JOBS);
    const JobInfo *job = reply && reply->jobs->n_jobs ? reply->jobs->jobs[0] : NULL;

    if (job_info_is_whole(job) && job->record->state == JOB_STATE__PENDING)
        log_line("job %" PRIu64 " is waiting (%s); Ctrl-C cancels it", job->id,
                 job->record->reason);
}

/* The signal that is waiting, or 0. */
static int take_signal(int signals_fd)
{
    struct signalfd_siginfo signal;

    return read(signals_fd, &signal, sizeof(signal)) > 0 ? (int)signal.ssi_signo : 0;
}

static bool cancel_job(struct context *context, JobRef *ref)
{
    Control control = CONTROL__INIT;

    control.action = ACTION__ACTION_CANCEL;
    control.job = ref;
    return context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE);
}

static int exit_status(struct context *context, const JobInfo *job, int signal)
{
    const JobRecord *record = job->record;
    bool spoke_for_itself =
        record->state == JOB_STATE__FAILED && record->exited && record->exit_code < EXIT_CANNOT_RUN;
    JobSpan span = JOB_SPAN__INIT;

    if (*record->reason && !spoke_for_itself)
        job_log_ending(job);
    if (record->state == JOB_STATE__COMPLETED)
        return EXIT_SUCCESS;
    span.first_id = span.last_id = job->id;
    context_mark_seen(context, &span);
    if (signal)
        return SIGNAL_EXIT_BASE + signal;
    return record->exit_code ? (int)record->exit_code : EXIT_FAILURE;
}

/* Signals act as usual again meanwhile, since the job no longer needs cancelling. */
static int fetch_outputs(struct context *context, const JobSpec *spec, uint64_t id, int status)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    context->client.interrupt_fd = -1;
    return fetch_after_run(context, id,
                           spec->directory.len && !spec->directory_unseen
                               ? blob_text(&context->arena, spec->directory)
                               : ".") ||
                   status
               ? status
               : EXIT_FAILURE;
}

static int watch_job(struct context *context, const JobSpec *spec, JobRef *ref, int signals_fd)
{
    struct follow follow = {.ref = ref, .wait = true};
    bool cancelled = false;
    int signal = 0;

    mention_waiting(context, ref);
    context->client.interrupt_fd = signals_fd;

    bool has_terminal_failed =
        spec->terminal && !terminal_attach(context, ref, spec->max_attempts > 1);
    bool finished = !has_terminal_failed && follow_log(context, &follow);

    if (has_terminal_failed && !context->client.interrupted)
        log_line("%s", context->error.text);
    if (!finished && (context->client.interrupted || follow.output_failed || has_terminal_failed)) {
        signal = take_signal(signals_fd);
        cancelled = cancel_job(context, ref);
        finished = cancelled && !follow.output_failed && follow_log(context, &follow);
    }
    if (finished && follow.job) {
        int status = exit_status(context, follow.job, signal);

        return follow.job->record->has_outputs || (spec->n_fetch && follow.job->record->attempts &&
                                                   !follow.job->record->node_id)
                   ? fetch_outputs(context, spec, ref->id, status)
                   : status;
    }
    if (cancelled)
        log_line("%s; job %" PRIu64 " is cancelled", context->error.text, ref->id);
    else
        log_line("%s; job %" PRIu64 " goes on until it ends, or until 'gpool cancel %" PRIu64 "'",
                 context->error.text, ref->id, ref->id);
    return EXIT_FAILURE;
}

static int run_draft(struct context *context, struct draft *draft, const JobSpec *spec)
{
    /* From here on a signal waits, so that no job is left behind unseen. */
    int signals_fd = daemon_stop_signals();
    const Submitted *submitted = send_draft(context, draft);
    JobRef ref = JOB_REF__INIT;

    if (!submitted)
        return context_fail(context);
    ref.id = submitted->id;
    return watch_job(context, spec, &ref, signals_fd);
}

int command_run(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&run_usage, argc, argv, values, 1, INT32_MAX);
    struct draft draft;
    int status;

    if (values[OPTION_ARRAY] || values[OPTION_BATCH] ||
        (values[OPTION_JSON] && !values[OPTION_DRY_RUN]))
        usage_error(&run_usage, "--array, --batch and --json are for 'gpool submit'");

    JobSpec *spec = submit_make_spec(context, &run_usage, values, job.words, job.count);

    spec->streamed = true;
    spec->terminal = values[OPTION_PTY] ? terminal_describe(&context->arena) : NULL;
    dial_ahead(context, values);
    if (draft_start(&draft, &context->error) && send_files(context, &draft, values)) {
        draft_add(&draft, spec);
        status =
            values[OPTION_DRY_RUN] ? print_draft(&draft, false) : run_draft(context, &draft, spec);
    } else {
        status = context_fail(context);
    }
    draft_free(&draft);
    return status;
}
