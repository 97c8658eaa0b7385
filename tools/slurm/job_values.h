/* What is known of a job, in the words and forms that Slurm has for it. */
#pragma once

#include "tools/slurm/columns.h"
#include "tools/slurm/selection.h"

/* job_value relies on the order of the groups below. */
enum job_value {
    JOB_ID, /* 12, 12_3 or 12_[4-9] */
    JOB_RAW_ID,
    JOB_ARRAY_ID,
    JOB_ARRAY_INDEX,
    JOB_NAME,
    JOB_USER,
    JOB_ACCOUNT,
    JOB_QOS,
    JOB_PARTITION,
    JOB_COMMENT,
    JOB_CLUSTER,
    JOB_STATE,
    JOB_STATE_CODE,
    JOB_REASON,
    JOB_EXIT_CODE,
    JOB_RESTARTS,
    JOB_PRIORITY,
    JOB_NODE,
    JOB_NODE_OR_REASON,
    JOB_NODE_OR_NONE,
    JOB_NODE_COUNT,
    JOB_WANTED_NODES,
    JOB_EXCLUDED_NODES,
    JOB_FEATURES,
    JOB_NOTHING,
    /* The job's resources. */
    JOB_CPUS,
    JOB_MEMORY,
    JOB_GRES,
    JOB_TRES,
    JOB_GRANTED_TRES,
    JOB_PEAK_MEMORY,
    /* Times. SHORT and LONG are the two forms of duration.h. */
    JOB_SUBMITTED,
    JOB_STARTED,
    JOB_ENDED,
    JOB_START_OR_NA,
    JOB_EXPECTED_END,
    JOB_ELAPSED_SHORT,
    JOB_ELAPSED_LONG,
    JOB_ELAPSED_SECONDS,
    JOB_LIMIT_SHORT,
    JOB_LIMIT_LONG,
    JOB_LIMIT_MINUTES,
    JOB_LEFT_SHORT,
    JOB_CPU_LONG,
    JOB_CPU_SECONDS,
    JOB_USED_CPU_LONG,
    /* These cost one more request for each job, and only its owner and operators may see them. */
    JOB_COMMAND,
    JOB_DIRECTORY,
    JOB_OUTPUT,
    JOB_ERROR,
    JOB_DEPENDENCY,
    JOB_NICE,
    JOB_REQUEUE,
    JOB_TASKS,
    JOB_CPUS_PER_TASK,
};

/* Returns a cell's text. `row` is a struct job_row, and the field is an enum job_value. */
cell_text job_value;
