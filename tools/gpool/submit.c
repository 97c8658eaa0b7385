/* gpool submit and gpool run. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "tools/client/draft.h"
#include "tools/gpool/follow.h"
#include "tools/gpool/json.h"

enum {
    SIGNAL_EXIT_BASE = 128
};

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
    .summary = "Run a command as a job, stream its output and exit with its status.\n"
               "Ctrl-C cancels it. It gets no standard input, and takes no --array or --batch.",
    .example = "gpool run -G 1 -- python train.py",
    .flags = job_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
};

static JobSpec *spec_or_exit(struct context *context, const struct usage *usage,
                             const char **values, char **argv, int argc)
{
    JobSpec *spec = job_options_spec(&context->arena, values, argv, argc, &context->error);

    if (!spec)
        usage_error(usage, "%s", context->error.text);
    return spec;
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

static const Submitted *send_draft(struct context *context, struct draft *draft)
{
    struct client *client = context_client(context);

    return client ? draft_submit(draft, client, &context->error) : NULL;
}

/* The handshake then runs while the job is read and signed. A failure shows again when it is sent.
 */
static void dial_ahead(struct context *context, const char **values)
{
    if (!values[OPTION_DRY_RUN] && !values[OPTION_BATCH] && context_client(context))
        link_dial(&context->client.link);
}

static int submit_draft(struct context *context, struct draft *draft, const char **values)
{
    if (values[OPTION_DRY_RUN])
        return print_draft(draft, values[OPTION_BATCH]);

    const Submitted *submitted = send_draft(context, draft);

    if (!submitted)
        return context_fail(context);
    if (values[OPTION_JSON])
        json_print(json_pack("{sIsi}", "id", (json_int_t)submitted->id, "jobs", submitted->count));
    else
        printf("%" PRIu64 "\n", submitted->id);
    return EXIT_SUCCESS;
}

int command_submit(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&submit_usage, argc, argv, values, 0, INT32_MAX);
    const char *batch = values[OPTION_BATCH];
    struct draft draft;

    if (batch && (job.count || values[OPTION_ARRAY]))
        usage_error(&submit_usage,
                    "--batch takes its jobs from the file; give no command or --array");
    if (!batch && !job.count)
        usage_error(&submit_usage, "name a script, or put a command after --");

    /* For a batch this only checks the defaults, so that no line is blamed for them. */
    const JobSpec *spec = spec_or_exit(context, &submit_usage, values,
                                       batch ? (char *[]){"batch"} : job.words, MAX(job.count, 1));

    dial_ahead(context, values);

    bool ready = draft_start(&draft, &context->error);

    if (ready && batch)
        ready = draft_read_batch(&draft, batch, values, &context->error);
    else if (ready && !job.after_dashes)
        ready = draft_read_script(&draft, job.words[0], &context->error);
    if (!batch)
        draft_add(&draft, spec);

    int status = ready ? submit_draft(context, &draft, values) : context_fail(context);

    draft_free(&draft);
    return status;
}

static void mention_waiting(struct context *context, JobRef *ref)
{
    const Message *reply = context_ask(context, MESSAGE_OF(SHOW, show, ref), MESSAGE__BODY_JOBS);
    const JobInfo *job = reply && reply->jobs->n_jobs ? reply->jobs->jobs[0] : NULL;

    if (job_info_is_whole(job) && job->record->state == JOB_STATE__PENDING)
        log_line("job %" PRIu64 " is waiting (%s); Ctrl-C cancels it", job->id,
                 job->record->reason);
}

/* Returns the signal that asked for it, or 0 if the output could not be written. */
static int cancel_job(struct context *context, JobRef *ref)
{
    struct signalfd_siginfo signal = {0};
    Control control = CONTROL__INIT;

    if (read(context->client.interrupt_fd, &signal, sizeof(signal)) < 0)
        signal.ssi_signo = 0;
    control.action = ACTION__ACTION_CANCEL;
    control.job = ref;
    context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE);
    return (int)signal.ssi_signo;
}

static int watch_job(struct context *context, JobRef *ref, int signals_fd)
{
    struct follow follow = {.ref = ref, .wait = true};
    int signal = 0;

    mention_waiting(context, ref);
    context->client.interrupt_fd = signals_fd;

    bool finished = follow_log(context, &follow);

    if (!finished && (context->client.interrupted || follow.output_failed)) {
        signal = cancel_job(context, ref);
        finished = !follow.output_failed && follow_log(context, &follow);
    }
    if (!finished || !follow.job) {
        log_line("%s; see 'gpool show %" PRIu64 "'", context->error.text, ref->id);
        return EXIT_FAILURE;
    }

    const JobRecord *record = follow.job->record;
    bool spoke_for_itself = record->state == JOB_STATE__FAILED && record->exited &&
                            record->exit_code < SIGNAL_EXIT_BASE - 2;

    if (*record->reason && !spoke_for_itself)
        log_line("job %" PRIu64 " %s: %s", ref->id, job_state_name(record->state), record->reason);
    if (record->state == JOB_STATE__COMPLETED)
        return EXIT_SUCCESS;
    if (signal)
        return SIGNAL_EXIT_BASE + signal;
    return record->exit_code ? (int)record->exit_code : EXIT_FAILURE;
}

static int run_draft(struct context *context, struct draft *draft)
{
    /* From here on a signal waits, so that no job is left behind unseen. */
    int signals_fd = daemon_stop_signals();
    const Submitted *submitted = send_draft(context, draft);
    JobRef ref = JOB_REF__INIT;

    if (!submitted)
        return context_fail(context);
    ref.id = submitted->id;
    return watch_job(context, &ref, signals_fd);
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

    JobSpec *spec = spec_or_exit(context, &run_usage, values, job.words, job.count);

    spec->streamed = true;
    dial_ahead(context, values);
    if (draft_start(&draft, &context->error)) {
        draft_add(&draft, spec);
        status = values[OPTION_DRY_RUN] ? print_draft(&draft, false) : run_draft(context, &draft);
    } else {
        status = context_fail(context);
    }
    draft_free(&draft);
    return status;
}
