/* gpool run. */
#include "tools/gpool/run.h"

#include <inttypes.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/daemon.h"
#include "base/log.h"
#include "tools/gpool/fetch.h"
#include "tools/gpool/follow.h"
#include "tools/gpool/shell.h"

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

int run_attend(struct context *context, struct draft *draft, const JobSpec *spec)
{
    /* From here on a signal waits, so that no job is left behind unseen. */
    int signals_fd = daemon_stop_signals();
    const Submitted *submitted = submit_send(context, draft);
    JobRef ref = JOB_REF__INIT;

    if (!submitted)
        return context_fail(context);
    ref.id = submitted->id;
    return watch_job(context, spec, &ref, signals_fd);
}

bool run_finish(struct context *context, struct draft *draft, JobSpec *spec, const char **values)
{
    (void)draft;
    spec->streamed = true;
    spec->terminal = values[OPTION_PTY] ? terminal_describe(&context->arena) : NULL;
    return true;
}

void run_check_options(const struct usage *usage, const char **values)
{
    static const enum job_option foreign[] = {OPTION_ARRAY, OPTION_BATCH, OPTION_JSON, OPTION_WRAP,
                                              OPTION_PARSABLE};

    for (size_t i = 0; i < ARRAY_LEN(foreign); i++)
        if (values[foreign[i]] && !(foreign[i] == OPTION_JSON && values[OPTION_DRY_RUN]))
            usage_error(usage, "--%s is for 'gpool submit'", job_flags[foreign[i]].name);
}

int command_run(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&run_usage, argc, argv, values, 1, INT32_MAX);

    run_check_options(&run_usage, values);
    job.after_dashes = true;
    return submit_job(context, &(struct submitter){&run_usage, run_finish, run_attend}, values,
                      job);
}
