/* The options that describe a job: on the command line, in a script and on the lines of a batch. */
#pragma once

#include "base/arena.h"
#include "base/parse/flags.h"

enum job_option {
    OPTION_NAME,
    /* From here to OPTION_NODE_LIST, these say what resources the job needs: see resources.h. */
    OPTION_GPUS,
    OPTION_GRES,
    OPTION_GPUS_PER_NODE,
    OPTION_GPUS_PER_TASK,
    OPTION_GPU_MEM,
    OPTION_CPUS,
    OPTION_CPUS_PER_GPU,
    OPTION_MIN_CPUS,
    OPTION_TASKS,
    OPTION_TASKS_PER_NODE,
    OPTION_TASKS_PER_GPU,
    OPTION_MEM,
    OPTION_MEM_PER_CPU,
    OPTION_MEM_PER_GPU,
    OPTION_EXCLUSIVE,
    OPTION_NODES,
    OPTION_NODE_LIST,

    OPTION_GPU_BIND,
    OPTION_EXCLUDE,
    OPTION_CONSTRAINT,
    OPTION_TIME,
    OPTION_ESTIMATE,
    OPTION_PARTITION,
    OPTION_SITE,
    OPTION_DIRECTORY,
    OPTION_OUTPUT,
    OPTION_ERROR,
    OPTION_OPEN_MODE,
    OPTION_ARRAY,
    OPTION_HOLD,
    OPTION_REQUEUE,
    OPTION_NO_REQUEUE,
    OPTION_DEPENDENCY,
    OPTION_KILL_ON_INVALID_DEP,
    OPTION_QOS,
    OPTION_ACCOUNT,
    OPTION_MAX_PRICE,
    OPTION_NICE,
    OPTION_DEADLINE,
    OPTION_SIGNAL,
    OPTION_PREEMPTIBLE,
    OPTION_MAIL_TYPE,
    OPTION_MAIL_USER,
    OPTION_COMMENT,
    OPTION_ENV,
    OPTION_FETCH,
    /*
     * From here to OPTION_QUIET, these apply to the whole submission, so no line of a batch has
     * them.
     */
    OPTION_EXPORT,
    OPTION_PROPAGATE,
    OPTION_SEND,
    OPTION_SKIP,
    OPTION_PTY,
    OPTION_WRAP,
    OPTION_WAIT,
    OPTION_TEST_ONLY,
    OPTION_DRY_RUN,
    OPTION_BATCH,
    OPTION_JSON,
    OPTION_PARSABLE,
    OPTION_QUIET,
    /* A queued job refuses these, except with values that change nothing. */
    OPTION_BEGIN,
    OPTION_INPUT,
    /* These are Slurm's and have no effect here. The user gets a note that says so. */
    OPTION_RESERVATION,
    OPTION_HINT,
    OPTION_THREADS_PER_CORE,
    OPTION_TASKS_PER_SOCKET,
    OPTION_TASKS_PER_CORE,
    OPTION_SOCKETS_PER_NODE,
    OPTION_CORES_PER_SOCKET,
    OPTION_DISTRIBUTION,
    OPTION_GRES_FLAGS,
    OPTION_MEM_BIND,
    OPTION_TMP,
    OPTION_CLUSTERS,
    OPTION_GET_USER_ENV,
    OPTION_WCKEY,
    OPTION_LICENSES,
    OPTION_TIME_MIN,
    OPTION_OVERSUBSCRIBE,
    OPTION_PREFER,
    OPTION_SWITCHES,
    OPTION_CONTIGUOUS,
    OPTION_NO_KILL,
    OPTION_WAIT_ALL_NODES,
    OPTION_PROFILE,
    OPTION_VERBOSE,
    JOB_OPTION_COUNT,
};

extern const struct flag job_flags[JOB_OPTION_COUNT];

/*
 * Fills the gaps in `values` from a source of lower precedence; an option that can repeat gets the
 * values of both. Some options say the same thing in different ways, such as --mem and
 * --mem-per-cpu. If `values` has one of those, none of them is taken from `weaker`.
 */
void job_flags_fall_back(struct arena *arena, const char **values, const char *const *weaker);
/* The name of the SBATCH_* variable that gives an option, or NULL. */
const char *job_flag_variable(enum job_option option);
/*
 * Prints a note for each given option that has no effect. `noted` records the options, so that each
 * gets only one note.
 */
void job_flags_note(const char *const *values, bool noted[JOB_OPTION_COUNT]);
