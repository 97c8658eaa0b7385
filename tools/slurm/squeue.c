/* squeue lists the jobs that are waiting or running. */
#include <string.h>

#include "base/log.h"
#include "tools/slurm/job_values.h"

static const struct field fields[] = {{JOB_ID, "JOBID", 'i', "JobArrayID"},
                                      {JOB_RAW_ID, "JOBID", 'A', "JobID"},
                                      {JOB_ARRAY_ID, "ARRAY_JOB_ID", 'F', "ArrayJobID"},
                                      {JOB_ARRAY_INDEX, "ARRAY_TASK_ID", 'K', "ArrayTaskID"},
                                      {JOB_NAME, "NAME", 'j', "Name"},
                                      {JOB_USER, "USER", 'u', "UserName"},
                                      {JOB_ACCOUNT, "ACCOUNT", 'a', "Account"},
                                      {JOB_QOS, "QOS", 'q', "QOS"},
                                      {JOB_PARTITION, "PARTITION", 'P', "Partition"},
                                      {JOB_COMMENT, "COMMENT", 'k', "Comment"},
                                      {JOB_CLUSTER, "CLUSTER", 0, "Cluster"},
                                      {JOB_STATE, "STATE", 'T', "State"},
                                      {JOB_STATE_CODE, "ST", 't', "StateCompact"},
                                      {JOB_REASON, "REASON", 'r', "Reason"},
                                      {JOB_EXIT_CODE, "EXIT_CODE", 0, "exit_code"},
                                      {JOB_RESTARTS, "RESTART_COUNT", 0, "RestartCnt"},
                                      {JOB_PRIORITY, "PRIORITY", 'Q', "PriorityLong"},
                                      {JOB_PRIORITY, "PRIORITY", 'p', "Priority"},
                                      {JOB_NODE, "NODELIST", 'N', "NodeList"},
                                      {JOB_NODE, "EXEC_HOST", 'B', "BatchHost"},
                                      {JOB_NODE_OR_REASON, "NODELIST(REASON)", 'R', "ReasonList"},
                                      {JOB_NODE_COUNT, "NODES", 'D', "NumNodes"},
                                      {JOB_WANTED_NODES, "REQ_NODES", 'n', "ReqNodes"},
                                      {JOB_EXCLUDED_NODES, "EXC_NODES", 'x', "ExcNodes"},
                                      {JOB_FEATURES, "FEATURES", 'f', "Feature"},
                                      {JOB_NOTHING, "SCHEDNODES", 'Y', "SchedNodes"},
                                      {JOB_NOTHING, "RESERVATION", 'v', "Reservation"},
                                      {JOB_CPUS, "CPUS", 'C', "NumCPUs"},
                                      {JOB_CPUS, "MIN_CPUS", 'c', "MinCpus"},
                                      {JOB_MEMORY, "MIN_MEMORY", 'm', "MinMemory"},
                                      {JOB_GRES, "TRES_PER_NODE", 'b', "tres-per-node Gres"},
                                      {JOB_TRES, "TRES_ALLOC", 0, "tres-alloc tres"},
                                      {JOB_SUBMITTED, "SUBMIT_TIME", 'V', "SubmitTime"},
                                      {JOB_START_OR_NA, "START_TIME", 'S', "StartTime"},
                                      {JOB_EXPECTED_END, "END_TIME", 'e', "EndTime"},
                                      {JOB_ELAPSED_SHORT, "TIME", 'M', "TimeUsed"},
                                      {JOB_LIMIT_SHORT, "TIME_LIMIT", 'l', "TimeLimit"},
                                      {JOB_LEFT_SHORT, "TIME_LEFT", 'L', "TimeLeft"},
                                      {JOB_COMMAND, "COMMAND", 'o', "Command"},
                                      {JOB_DIRECTORY, "WORK_DIR", 'Z', "WorkDir"},
                                      {JOB_OUTPUT, "STDOUT", 0, "StdOut"},
                                      {JOB_ERROR, "STDERR", 0, "StdErr"},
                                      {JOB_DEPENDENCY, "DEPENDENCY", 'E', "Dependency"},
                                      {JOB_NICE, "NICE", 'y', "Nice"},
                                      {JOB_TASKS, "TASKS", 0, "NumTasks"},
                                      {JOB_CPUS_PER_TASK, "CPUS_PER_TASK", 0, "cpus-per-task"},
                                      {0}};

enum {
    JOBS,
    USERS,
    ME,
    STATES,
    PARTITIONS,
    NAMES,
    ACCOUNTS,
    QOS,
    NODES,
    ARRAY,
    NO_HEADER,
    CODES,
    WORDS,
    LONG,
    SORT,
    ALL,
    NO_CONVERT,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [JOBS] = {"jobs", 'j', "IDS", "only these jobs", true},
    [USERS] = {"user", 'u', "NAMES", "only these users' jobs", true, .alias = "users"},
    [ME] = {"me", 0, NULL, "only your jobs"},
    [STATES] = {"states", 't', "STATES",
                "only in these states, like PD,R; 'all' adds recently ended jobs", true},
    [PARTITIONS] = {"partition", 'p', "NAMES", "only in these partitions", true},
    [NAMES] = {"name", 'n', "NAMES", "only jobs with these names", true},
    [ACCOUNTS] = {"account", 'A', "NAMES", "only charged to these accounts", true},
    [QOS] = {"qos", 'q', "NAMES", "only with these QoS", true},
    [NODES] = {"nodelist", 'w', "NODES", "only on these nodes", true},
    [ARRAY] = {"array", 'r', NULL, "a row for each waiting task of an array"},
    [NO_HEADER] = {"noheader", 'h', NULL, "print no header"},
    [CODES] = {"format", 'o', "FORMAT", "the columns, like '%.10i %j %T'"},
    [WORDS] = {"Format", 'O', "FIELDS", "the columns by name, like JobID,Name:30"},
    [LONG] = {"long", 'l', NULL, "add the time limit"},
    [SORT] = {"sort", 'S', "LETTERS", "sort by these letters of --format, like u,-i"},
    [ALL] = {"all", 'a'},
    [NO_CONVERT] = {"noconvert"},
};

static const struct usage usage = {
    "squeue",
    "[OPTIONS]",
    "List the waiting jobs in queue order, and then the running ones.",
    "squeue --me -o '%.10i %.30j %.8T %R'",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

static struct columns choose_columns(struct context *context, const char **values)
{
    const char *codes = values[CODES], *words = values[WORDS];
    struct columns columns;

    if (!codes && !words && values[LONG])
        codes = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
    if (!codes && !words && !(codes = getenv("SQUEUE_FORMAT")) &&
        !(words = getenv("SQUEUE_FORMAT2")))
        codes = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
    if (!(codes ? columns_from_codes : columns_from_words)(
            &context->arena, fields, codes ? codes : words, &columns, &context->error))
        usage_error(&usage, "%s", context->error.text);
    return columns;
}

struct order {
    VEC(int) fields; /* each is a field's id plus 1, negated for descending order */
};

static int waiting_first(const struct job_row *row)
{
    return row->job->record->state != JOB_STATE__PENDING;
}

static int by_order(const void *a, const void *b, void *context)
{
    struct job_row *x = (struct job_row *)a, *y = (struct job_row *)b;
    const struct order *order = context;
    struct arena arena = {0};
    int sign = 0;

    VEC_EACH (field, order->fields) {
        const char *left = job_value(&arena, x, abs(*field) - 1),
                   *right = job_value(&arena, y, abs(*field) - 1);

        /* Durations are compared by length first, since a longer one has more digits. */
        sign = abs(*field) - 1 >= JOB_ELAPSED_SHORT && abs(*field) - 1 < JOB_COMMAND &&
                       strlen(left) != strlen(right)
                   ? COMPARE(strlen(left), strlen(right))
                   : strverscmp(left, right);
        sign = *field < 0 ? -sign : sign;
        if (sign)
            break;
    }
    arena_free(&arena);
    return sign                                   ? sign
           : waiting_first(x) != waiting_first(y) ? waiting_first(x) - waiting_first(y)
                                                  : COMPARE(x->place, y->place);
}

static void sort_rows(struct job_rows *rows, const char *letters)
{
    struct order order = {0};

    for (const char *at = letters; *at; at++) {
        const struct field *field = columns_field_of_letter(fields, *at);

        if (field)
            VEC_PUSH(order.fields, (field->id + 1) * (at > letters && at[-1] == '-' ? -1 : 1));
        else if (!strchr("+-,", *at))
            usage_error(&usage, "--sort: the field %c is not supported", *at);
    }
    qsort_r(rows->items, rows->count, sizeof(struct job_row), by_order, &order);
    VEC_FREE(order.fields);
}

int squeue_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands more = flags_parse(&usage, argc, argv, values, 0, 1);
    struct columns columns = choose_columns(context, values);
    struct job_rows rows;

    if (values[ME] && !context_client(context))
        return context_fail(context);

    struct selection selection = {
        .ids = more.count ? arena_printf(&context->arena, "%s,%s", more.words[0],
                                         values[JOBS] ? values[JOBS] : "")
                          : values[JOBS],
        .users = values[ME] ? client_own_name(&context->client, &context->arena) : values[USERS],
        .states = values[STATES] ? values[STATES] : "PD,R",
        .partitions = values[PARTITIONS],
        .names = values[NAMES],
        .accounts = values[ACCOUNTS],
        .qos = values[QOS],
        .nodes = values[NODES],
        .since_us = clock_wall_us() - RECENT_US,
        .folds_arrays = !values[ARRAY]};

    if (!selection_find(context, &usage, &selection, &rows))
        return context_fail(context);
    if (selection.ids && !rows.has_found_id && !strchr(selection.ids, ',')) {
        log_line("slurm_load_jobs error: Invalid job id specified");
        return EXIT_FAILURE;
    }
    sort_rows(&rows, values[SORT] ? values[SORT] : "");
    if (!values[NO_HEADER])
        columns_print_header(&columns);
    for (size_t i = 0; i < rows.count; i++)
        columns_print_row(&columns, job_value, &rows.items[i]);
    return EXIT_SUCCESS;
}
