#include "tools/submit/run.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/standard_streams.h"
#include "proto/model/lost_output.h"
#include "tools/submit/destination.h"
#include "tools/submit/fetch.h"
#include "tools/submit/follow.h"
#include "tools/submit/input.h"
#include "tools/submit/interactive.h"
#include "tools/submit/shell.h"

/* These options make sense only for a job that is left in the queue. */
static const enum job_option for_submit_only[] = {OPTION_ARRAY, OPTION_BATCH, OPTION_JSON,
                                                  OPTION_WRAP, OPTION_PARSABLE};
static struct flag run_flags[JOB_OPTION_COUNT];

static const struct usage run_usage = {
    .command = "gpool run",
    .synopsis = "[OPTIONS] -- COMMAND [ARGS...]",
    .summary = "Run a command as a job, stream its output and exit with its status.\n"
               "The job reads this command's standard input, and an interactive shell gets this "
               "terminal.\n"
               "Ctrl-C cancels the job. With --send or --fetch, its output files are fetched when "
               "it ends.\n"
               "For --array and --batch, use 'gpool submit'.",
    .example = "gpool run -G 1 -- python train.py",
    .flags = run_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
};

/* Returns the number of a pending signal, or 0. */
static int take_signal(int signals_fd)
{
    struct signalfd_siginfo signal;

    return read(signals_fd, &signal, sizeof(signal)) > 0 ? (int)signal.ssi_signo : 0;
}

/*
 * Whether the job's output was copied completely and only once. If not, `gpool run` must fail, or a
 * program that reads the output would take a wrong result for the right one.
 */
static bool is_output_exact(const struct follow *follow, bool has_sent_input)
{
    if (has_sent_input && follow->has_earlier_output && !isatty(STDOUT_FILENO)) {
        log_line("job %" PRIu64 " read its input again after a requeue, so the output may repeat",
                 follow->ref->id);
        return false;
    }
    return !follow->is_incomplete && !strstr(follow->job->record->reason, OUTPUT_IS_INCOMPLETE);
}

static int exit_status(struct context *context, const JobInfo *job, int signal)
{
    const JobRecord *record = job->record;
    /* A command that exits with an error of its own has already said why, so gpool adds nothing. */
    bool is_own_failure = record->state == JOB_STATE__FAILED && record->exited &&
                          record->exit_code < EXIT_CANNOT_RUN &&
                          !strstr(record->reason, OUTPUT_IS_INCOMPLETE);
    JobSpan span = JOB_SPAN__INIT;

    if (*record->reason && !is_own_failure)
        job_log_end_reason(job);
    if (record->state == JOB_STATE__COMPLETED)
        return EXIT_SUCCESS;
    span.first_id = span.last_id = job->id;
    context_mark_seen(context, &span);
    if (signal)
        return SIGNAL_EXIT_BASE + signal;
    return record->exit_code ? (int)record->exit_code : EXIT_FAILURE;
}

/* Signals are unblocked for the fetch, because there is no longer a job to cancel on Ctrl-C. */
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
    struct follow follow = {.ref = ref, .wait = true, .is_pacing = true};
    struct input_sender sender = {0};
    bool cancelled = false;
    int signal = 0;

    /* The job is submitted by now, so a broker that is restarting must not end this command. */
    context->client.patient = true;
    context->client.interrupt_fd = signals_fd;

    const JobInfo *job = follow_start(context, &follow);

    if (job && job->record->state == JOB_STATE__PENDING)
        log_line("job %" PRIu64 " is waiting (%s); Ctrl-C cancels it", job->id,
                 job->record->reason);

    const JobInfo *placed = job && spec->is_portable ? destination_await(context, ref) : NULL;
    bool is_connected =
        job && (spec->terminal ? terminal_attach(context, ref)
                               : !spec->takes_input || input_sender_start(&sender, context, ref));
    bool finished = is_connected && follow_log(context, &follow);
    bool has_sent_input = input_sender_stop(&sender);

    if (!is_connected && !context->client.interrupted)
        log_line("%s", context->error.text);
    if (!finished && (context->client.interrupted || follow.output_failed || !is_connected)) {
        signal = take_signal(signals_fd);
        cancelled = context_cancel(context, ref);
        finished = cancelled && !follow.output_failed && (job || follow_start(context, &follow)) &&
                   follow_log(context, &follow);
    }
    if (follow.job && spec->is_portable)
        destination_mention(follow.job, placed);
    if (finished && follow.job) {
        int status = exit_status(context, follow.job, signal);
        const JobRecord *record = follow.job->record;

        if (!status && !is_output_exact(&follow, has_sent_input))
            status = EXIT_FAILURE;
        return record->has_outputs ||
                       (spec->n_fetch && record->attempts && (record->exited || !record->node_id))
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

int run_watch(struct context *context, struct draft *draft, const JobSpec *spec)
{
    /*
     * Block signals from here on, so that Ctrl-C cannot leave a job that the user does not know of.
     */
    int signals_fd = daemon_stop_signals();
    const Submitted *submitted = submit_send(context, draft);
    JobRef ref = JOB_REF__INIT;

    if (!submitted)
        return context_fail(context);
    ref.id = submitted->id;
    return watch_job(context, spec, &ref, signals_fd);
}

bool run_complete_spec(struct context *context, struct draft *draft, JobSpec *spec,
                       const char **values)
{
    (void)draft;
    spec->streamed = true;
    spec->terminal = values[OPTION_PTY] ? terminal_describe(&context->arena) : NULL;
    spec->takes_input = !spec->terminal && input_may_have_data();
    return true;
}

void run_redirect_input(const struct usage *usage, const char **values)
{
    const char *name = values[OPTION_INPUT];
    struct stat input;

    values[OPTION_INPUT] = NULL;
    if (name && !list_has("all 0", name)) {
        int fd = open(list_has("none", name) ? "/dev/null" : name, O_RDONLY | O_NOCTTY);

        if (fd < 0 || dup2(fd, STDIN_FILENO) < 0)
            usage_error(usage, "--input: cannot read %s: %s", name, strerror(errno));
        close(fd);
    }
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISDIR(input.st_mode))
        usage_error(usage, "standard input is a directory");
}

void run_choose_terminal(const char **values, struct operands job)
{
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !standard_input_is_in_background() &&
        !values[OPTION_OUTPUT] && !values[OPTION_ERROR] && command_is_interactive(job))
        values[OPTION_PTY] = "";
}

void run_copy_flags(struct flag *flags)
{
    memcpy(flags, job_flags, sizeof(job_flags));
    for (size_t i = 0; i < ARRAY_LEN(for_submit_only); i++)
        flags[for_submit_only[i]].help = NULL;
    flags[OPTION_JSON].help = "with --dry-run: print the request as JSON";
}

void run_check_options(const struct usage *usage, const char **values)
{
    for (size_t i = 0; i < ARRAY_LEN(for_submit_only); i++) {
        enum job_option option = for_submit_only[i];

        if (values[option] && !(option == OPTION_JSON && values[OPTION_DRY_RUN]))
            usage_error(usage, "--%s is for 'gpool submit'", job_flags[option].name);
    }
}

int command_run(struct context *context, int argc, char **argv)
{
    const char *values[JOB_OPTION_COUNT] = {0};

    run_copy_flags(run_flags);

    struct operands job = flags_parse(&run_usage, argc, argv, values, 1, INT32_MAX);

    run_check_options(&run_usage, values);
    run_redirect_input(&run_usage, values);
    run_choose_terminal(values, job);
    job.after_dashes = true;
    return submit_job(context, &(struct submitter){&run_usage, run_complete_spec, run_watch},
                      values, job);
}
