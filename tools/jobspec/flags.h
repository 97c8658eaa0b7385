/* The options that describe a job: on the command line, in a script and on the lines of a batch. */
#pragma once

#include "base/arena.h"
#include "base/parse/flags.h"

enum job_option {
    OPTION_NAME,
    /* These make up its size: see job_size.h. */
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
    /* These concern the command, not one job. */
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
    /* These are refused. */
    OPTION_BEGIN,
    OPTION_INPUT,
    /* These have no effect, and get a note. */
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
 * Fills `values` from a source that counts for less, and adds to those that repeat. Of options that
 * say the same thing in different ways, such as --mem and --mem-per-cpu, one in `values` keeps all
 * of the others out.
 */
void job_flags_fall_back(struct arena *arena, const char **values, const char *const *weaker);
/* The name of the SBATCH_* variable that gives an option, or NULL. */
const char *job_flag_variable(enum job_option option);
/* Prints a note for each that has no effect, and that `noted` does not have yet. */
void job_flags_note(const char *const *values, bool noted[JOB_OPTION_COUNT]);
