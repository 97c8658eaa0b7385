/* srun starts a step inside a job. Outside a job, it acts as `gpool run` does. */
#include <string.h>

#include "tools/slurm/front_ends.h"
#include "tools/slurm/step.h"
#include "tools/submit/run.h"

static struct flag flags[SRUN_OPTION_COUNT] = {
    [SRUN_LABEL] = {"label", 'l', NULL, "start each line with its rank"},
    [SRUN_KILL_ON_BAD_EXIT] = {"kill-on-bad-exit", 'K', "1", "end all ranks when one fails",
                               .is_optional = true},
    [SRUN_EXACT] = {"exact", 0, NULL, "in a job: wait for cores that no other --exact step holds"},
    [SRUN_OVERLAP] = {"overlap", 0, NULL, "in a job: share cores and GPUs with other steps"},
    [SRUN_OVERCOMMIT] = {"overcommit", 'O', NULL, "in a job: allow more ranks than it has cores"},
    [SRUN_MPI] = {"mpi", 0, "none", "run the ranks of an MPI program as separate copies"},
    [SRUN_JOB_ID] = {"jobid", 0, "ID"},
    [SRUN_UNBUFFERED] = {"unbuffered", 'u'},
    [SRUN_CPU_BIND] = {"cpu-bind", 0, "HOW", .alias = "cpu_bind"},
    [SRUN_PRESERVE_ENV] = {"preserve-env", 'E'},
    [SRUN_WHOLE] = {"whole"},
};

static const struct usage usage = {
    .command = "srun",
    .synopsis = "[OPTIONS] COMMAND [ARGS...]",
    .summary =
        "Inside a job, start the command's ranks and exit with the highest of their exit codes.\n"
        "Outside one, run the command as a job, as 'gpool run' does.",
    .example = "srun --gres=gpu:1 --pty bash",
    .flags = flags,
    .flag_count = SRUN_OPTION_COUNT,
    .stop_at_operand = true,
    .wrong_status = EXIT_BAD_OPTION,
};

static bool finish_with_step(struct context *context, struct draft *draft, JobSpec *spec,
                             const char **values)
{
    draft_set_script(draft, "exec srun \"$@\"\n");
    return run_complete_spec(context, draft, spec, values);
}

static bool needs_step(const char **values)
{
    /* With --pty there is no step, because only one rank could use the terminal. */
    return !values[OPTION_PTY] &&
           ((values[OPTION_TASKS] && strcmp(values[OPTION_TASKS], "1") != 0) ||
            values[OPTION_TASKS_PER_NODE] || values[OPTION_TASKS_PER_GPU] ||
            values[OPTION_GPUS_PER_TASK] || values[OPTION_OUTPUT] || values[OPTION_ERROR] ||
            values[OPTION_INPUT] || values[SRUN_LABEL]);
}

/*
 * Handles --input. As in Slurm, srun itself reads a plain file. A rank's number or a file pattern
 * is passed on to the step.
 */
static void choose_input(const char **values, struct operands job)
{
    const char *name = values[OPTION_INPUT];
    bool is_pattern = name && strchr(name, '%');
    bool is_for_step = is_pattern || (name && step_names_rank(name));

    values[OPTION_INPUT] = is_pattern ? "none" : is_for_step ? NULL : name;
    run_redirect_input(&usage, values);
    values[OPTION_INPUT] = is_for_step ? name : NULL;
    if (!needs_step(values))
        run_choose_terminal(values, job);
}

/*
 * Returns the arguments for a job whose script calls srun again. The options that apply to the step
 * move from `values` into those arguments.
 */
static struct operands as_step(struct arena *arena, const char **values, struct operands job)
{
    static const int passed[] = {OPTION_OUTPUT, OPTION_ERROR,          OPTION_INPUT, OPTION_WAIT,
                                 SRUN_LABEL,    SRUN_KILL_ON_BAD_EXIT, SRUN_MPI};
    struct operands step = {ARENA_ARRAY(arena, char *, (size_t)job.count + ARRAY_LEN(passed) + 2)};

    step.words[step.count++] = job.words[0];
    for (size_t i = 0; i < ARRAY_LEN(passed); i++) {
        const char *value = values[passed[i]];

        if (value)
            step.words[step.count++] =
                arena_printf(arena, "--%s%s%s", flags[passed[i]].name, *value ? "=" : "", value);
        values[passed[i]] = NULL;
    }
    step.words[step.count++] = "--";
    for (int i = 0; i < job.count; i++)
        step.words[step.count++] = job.words[i];
    return step;
}

static int run_as_job(struct context *context, const char **values, struct operands job)
{
    choose_input(values, job);

    bool has_step = needs_step(values);

    if (values[SRUN_OVERCOMMIT])
        usage_error(&usage, "--overcommit is supported only inside a job");
    if (!has_step && !values[OPTION_TASKS] && !values[OPTION_TASKS_PER_NODE] &&
        !values[OPTION_TASKS_PER_GPU])
        values[OPTION_TASKS] = "1";
    if (has_step)
        job = as_step(&context->arena, values, job);
    job.after_dashes = true;
    return submit_job(
        context,
        &(struct submitter){&usage, has_step ? finish_with_step : run_complete_spec, run_watch},
        values, job);
}

int srun_main(struct context *context, int argc, char **argv)
{
    const char *values[SRUN_OPTION_COUNT] = {0}, *own_id = getenv("GPOOL_JOB_ID");
    struct job_greeting greeting;

    run_copy_flags(flags);
    flags[OPTION_INPUT].help =
        "who reads standard input: all, none or a rank; or a file (default: all)";
    flags[OPTION_WAIT] = (struct flag){"wait", 'W', "SECONDS",
                                       "stop the other ranks this long after the first ends"};

    struct operands job = flags_parse(&usage, argc, argv, values, 1, INT32_MAX);
    bool is_in_job = job_greeting_fetch(&context->arena, &greeting);

    run_check_options(&usage, values);
    if (values[SRUN_JOB_ID] && !(is_in_job && own_id && strcmp(own_id, values[SRUN_JOB_ID]) == 0))
        usage_error(&usage, "--jobid is not supported; 'gpool shell %s' enters that job",
                    values[SRUN_JOB_ID]);
    return is_in_job ? step_run(context, &usage, values, job, &greeting)
                     : run_as_job(context, values, job);
}
