/* sacct lists jobs, including finished ones, as a report. */
#include "tools/slurm/job_values.h"
#include "tools/slurm/report.h"
#include "tools/submit/arguments.h"

/* A shortened name means the first of these fields that starts with it. */
static const struct field fields[] = {{JOB_ID, "JobID", 0, "JobID", -12},
                                      {JOB_RAW_ID, "JobIDRaw", 0, "JobIDRaw", -12},
                                      {JOB_NAME, "JobName", 0, "JobName", 10},
                                      {JOB_USER, "User", 0, "User", 9},
                                      {JOB_ACCOUNT, "Account", 0, "Account", 10},
                                      {JOB_QOS, "QOS", 0, "QOS", 10},
                                      {JOB_PARTITION, "Partition", 0, "Partition", 10},
                                      {JOB_COMMENT, "Comment", 0, "Comment", 14},
                                      {JOB_CLUSTER, "Cluster", 0, "Cluster", 10},
                                      {JOB_STARTED, "Start", 0, "Start", 19},
                                      {JOB_STATE, "State", 0, "State", 10},
                                      {JOB_REASON, "Reason", 0, "Reason", 22},
                                      {JOB_EXIT_CODE, "ExitCode", 0, "ExitCode", 8},
                                      {JOB_EXIT_CODE, "DerivedExitCode", 0, "DerivedExitCode", 15},
                                      {JOB_PRIORITY, "Priority", 0, "Priority", 10},
                                      {JOB_NODE_OR_NONE, "NodeList", 0, "NodeList", 15},
                                      {JOB_NODE_COUNT, "NNodes", 0, "NNodes", 8},
                                      {JOB_FEATURES, "Constraints", 0, "Constraints", 19},
                                      {JOB_CPUS, "AllocCPUS", 0, "AllocCPUS", 10},
                                      {JOB_NODE_COUNT, "AllocNodes", 0, "AllocNodes", 10},
                                      {JOB_CPUS, "NCPUS", 0, "NCPUS", 10},
                                      {JOB_CPUS, "ReqCPUS", 0, "ReqCPUS", 8},
                                      {JOB_MEMORY, "ReqMem", 0, "ReqMem", 10},
                                      {JOB_NODE_COUNT, "ReqNodes", 0, "ReqNodes", 8},
                                      {JOB_TRES, "ReqTRES", 0, "ReqTRES", 10},
                                      {JOB_GRANTED_TRES, "AllocTRES", 0, "AllocTRES", 10},
                                      {JOB_PEAK_MEMORY, "MaxRSS", 0, "MaxRSS", 10},
                                      {JOB_SUBMITTED, "Submit", 0, "Submit", 19},
                                      {JOB_SUBMITTED, "Eligible", 0, "Eligible", 19},
                                      {JOB_ENDED, "End", 0, "End", 19},
                                      {JOB_ELAPSED_LONG, "Elapsed", 0, "Elapsed", 10},
                                      {JOB_ELAPSED_SECONDS, "ElapsedRaw", 0, "ElapsedRaw", 10},
                                      {JOB_LIMIT_LONG, "Timelimit", 0, "Timelimit", 10},
                                      {JOB_LIMIT_MINUTES, "TimelimitRaw", 0, "TimelimitRaw", 12},
                                      {JOB_CPU_LONG, "CPUTime", 0, "CPUTime", 10},
                                      {JOB_CPU_SECONDS, "CPUTimeRAW", 0, "CPUTimeRAW", 10},
                                      {JOB_USED_CPU_LONG, "TotalCPU", 0, "TotalCPU", 10},
                                      {JOB_DIRECTORY, "WorkDir", 0, "WorkDir", 20},
                                      {JOB_TASKS, "NTasks", 0, "NTasks", 8},
                                      {0}};

enum {
    JOBS = REPORT_FLAG_COUNT,
    USERS,
    ALL_USERS,
    STATES,
    START,
    END,
    PARTITIONS,
    NAMES,
    ACCOUNTS,
    QOS,
    NODES,
    FORMAT,
    BRIEF,
    ALLOCATIONS,
    CLUSTERS,
    ALL_CLUSTERS,
    NO_CONVERT,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    REPORT_FLAGS,
    [JOBS] = {"jobs", 'j', "IDS", "only these jobs, whenever they ran", true},
    [USERS] = {"user", 'u', "NAMES", "only these users' jobs (default: yours)", true,
               .alias = "uid"},
    [ALL_USERS] = {"allusers", 'a', NULL, "all users' jobs"},
    [STATES] = {"state", 's', "STATES", "only in these states, like FAILED,TO", true},
    [START] = {"starttime", 'S', "DATE",
               "only jobs that had not ended by then (default: midnight)"},
    [END] = {"endtime", 'E', "DATE", "only jobs that were submitted by then (default: now)"},
    [PARTITIONS] = {"partition", 'r', "NAMES", "only in these partitions", true},
    [NAMES] = {"name", 0, "NAMES", "only jobs with these names", true},
    [ACCOUNTS] = {"accounts", 'A', "NAMES", "only charged to these accounts", true},
    [QOS] = {"qos", 'q', "NAMES", "only with these QoS", true},
    [NODES] = {"nodelist", 'N', "NODES", "only on these nodes", true},
    [FORMAT] = {"format", 'o', "FIELDS", "the columns, like JobID,JobName%30,State", true,
                .alias = "fields"},
    [BRIEF] = {"brief", 'b', NULL, "only the id, state and exit code"},
    /* These are accepted and change nothing, since steps have no rows and there is one queue. */
    [ALLOCATIONS] = {"allocations", 'X'},
    [CLUSTERS] = {"clusters", 'M', "NAMES"},
    [ALL_CLUSTERS] = {"allclusters", 'L'},
    [NO_CONVERT] = {"noconvert"},
};

static const struct usage usage = {
    "sacct",
    "[OPTIONS]",
    "List jobs, including finished ones. Steps have no rows of their own.",
    "sacct -S now-7days -o JobID,JobName%30,State,Elapsed,MaxRSS",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

static const char *choose_format(const char **values)
{
    const char *default_format = getenv("SACCT_FORMAT");

    return values[FORMAT]   ? values[FORMAT]
           : values[BRIEF]  ? "JobID,State,ExitCode"
           : default_format ? default_format
                            : "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
}

static int by_id(const void *a, const void *b)
{
    return COMPARE(((const struct job_row *)a)->job->id, ((const struct job_row *)b)->job->id);
}

static bool has_column(const struct columns *columns, enum job_value which)
{
    for (size_t i = 0; i < columns->count; i++)
        if (columns->items[i].field->id == (int)which)
            return true;
    return false;
}

/*
 * The task with the highest weight gives its array's state. An array is unfinished while any task
 * is, and after that has failed if any task has.
 */
static int weight_in_array(const JobInfo *task)
{
    JobState state = task->record->state;

    return (state != JOB_STATE__COMPLETED) + !job_state_is_final(state) +
           (state == JOB_STATE__RUNNING);
}

/*
 * Prints the row that has an array's own id. A program that reads only JobIDRaw takes that row's
 * state for the whole array's. This works in Slurm, where the task that starts last has that id,
 * but here the first task has it. So the row shows the task that decides the array's state instead.
 * `rows` start with the first listed task of the array.
 */
static void print_array_row(const struct columns *columns, const struct job_row *rows, size_t count)
{
    struct job_row deciding = *rows;

    for (size_t i = 1; i < count && rows[i].job->group_id == rows->job->group_id; i++)
        if (weight_in_array(rows[i].job) > weight_in_array(deciding.job))
            deciding = rows[i];
    deciding.stands_for_array = true;
    columns_print_row(columns, job_value, &deciding);
}

static void print_rows(const struct columns *columns, const struct selection *selection,
                       struct job_rows rows)
{
    bool has_raw_ids_only = has_column(columns, JOB_RAW_ID) && !has_column(columns, JOB_ID);

    for (size_t i = 0; i < rows.count; i++) {
        const JobInfo *job = rows.items[i].job;
        bool has_array_id = job->id == job->group_id || rows.items[i].indices;
        bool starts_array =
            job->in_array && (!i || rows.items[i - 1].job->group_id != job->group_id);
        /* The first task may have ended before the period that is listed. */
        bool needs_array_row =
            has_raw_ids_only && starts_array &&
            (has_array_id || !(selection->ids || selection->states || selection->nodes));

        if (needs_array_row)
            print_array_row(columns, rows.items + i, rows.count - i);
        if (!needs_array_row || !has_array_id)
            columns_print_row(columns, job_value, &rows.items[i]);
    }
}

int sacct_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};

    flags_parse(&usage, argc, argv, values, 0, 0);

    struct columns columns = report_columns(context, &usage, values, fields, choose_format(values));
    struct selection selection = {values[JOBS],       values[USERS], values[STATES],
                                  values[PARTITIONS], values[NAMES], values[ACCOUNTS],
                                  values[QOS],        values[NODES], .folds_arrays = true};
    struct job_rows rows;

    if (!values[START] && !values[JOBS])
        values[START] = "today";
    moment_flag_parse(&usage, values, START, TENSE_PAST, &selection.since_us);
    moment_flag_parse(&usage, values, END, TENSE_PAST, &selection.until_us);
    if (!context_client(context))
        return context_fail(context);
    if (!values[USERS] && !values[ALL_USERS] && !values[JOBS])
        selection.users = client_own_name(&context->client, &context->arena);
    if (!selection_find(context, &usage, &selection, &rows))
        return context_fail(context);
    qsort(rows.items, rows.count, sizeof(struct job_row), by_id);
    if (!values[REPORT_NO_HEADER])
        columns_print_header(&columns);
    print_rows(&columns, &selection, rows);
    return EXIT_SUCCESS;
}
