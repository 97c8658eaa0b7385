/* sbatch is `gpool submit` with Slurm's defaults and output. */
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "tools/slurm/front_ends.h"
#include "tools/submit/submit.h"

static const struct usage usage = {
    .command = "sbatch",
    .synopsis = "[OPTIONS] [SCRIPT [ARGS...]]",
    .summary =
        "Queue a script as 'gpool submit' does. Without SCRIPT, read it from standard input.\n"
        "The job's output goes to slurm-%j.out.",
    .example = "sbatch --gres=gpu:1 train.sh",
    .flags = job_flags,
    .flag_count = JOB_OPTION_COUNT,
    .stop_at_operand = true,
    .wrong_status = EXIT_BAD_OPTION,
};

static bool take_slurm_defaults(struct context *context, struct draft *draft, JobSpec *spec,
                                const char **values)
{
    (void)context;
    (void)draft;
    if (!values[OPTION_NAME] && strcmp(spec->name, "-") == 0)
        spec->name = "sbatch";
    if (!values[OPTION_OUTPUT])
        spec->output = blob_of_text(spec->n_array ? "slurm-%A_%a.out" : "slurm-%j.out");
    return true;
}

int sbatch_main(struct context *context, int argc, char **argv)
{
    static char *standard_input = "-";
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands job = flags_parse(&usage, argc, argv, values, 0, INT32_MAX);

    if (values[OPTION_BATCH])
        usage_error(&usage, "--batch is for 'gpool submit'");
    if (!job.count && !values[OPTION_WRAP]) {
        job = (struct operands){&standard_input, 1};
        if (isatty(STDIN_FILENO))
            log_line("type the script, and end it with Ctrl-D");
    }
    job.after_dashes = false;
    return submit_job(context, &(struct submitter){&usage, take_slurm_defaults, .is_sbatch = true},
                      values, job);
}
