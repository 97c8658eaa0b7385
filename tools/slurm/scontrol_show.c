#include "tools/slurm/scontrol_show.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/lists.h"
#include "base/log.h"
#include "tools/slurm/duration.h"
#include "tools/slurm/job_values.h"
#include "tools/slurm/names.h"
#include "tools/slurm/node_values.h"
#include "tools/slurm/partitions.h"

struct show_request {
    struct context *context;
    const struct usage *usage;
    const char *names;
    const char *line_break, *record_end;
};

/* The keys of a job's record, in order. A key that starts with a newline begins a new line. */
static const struct {
    const char *key;
    enum job_value value;
} job_keys[] = {{"JobId", JOB_RAW_ID},
                {" ArrayJobId", JOB_ARRAY_ID},
                {" ArrayTaskId", JOB_ARRAY_INDEX},
                {" JobName", JOB_NAME},
                {"\nUserId", JOB_USER},
                {"\nPriority", JOB_PRIORITY},
                {" Nice", JOB_NICE},
                {" Account", JOB_ACCOUNT},
                {" QOS", JOB_QOS},
                {"\nJobState", JOB_STATE},
                {" Reason", JOB_REASON},
                {" Dependency", JOB_DEPENDENCY},
                {"\nRequeue", JOB_REQUEUE},
                {" Restarts", JOB_RESTARTS},
                {" ExitCode", JOB_EXIT_CODE},
                {"\nRunTime", JOB_ELAPSED_LONG},
                {" TimeLimit", JOB_LIMIT_LONG},
                {"\nSubmitTime", JOB_SUBMITTED},
                {"\nStartTime", JOB_STARTED},
                {" EndTime", JOB_EXPECTED_END},
                {"\nPartition", JOB_PARTITION},
                {"\nReqNodeList", JOB_WANTED_NODES},
                {" ExcNodeList", JOB_EXCLUDED_NODES},
                {"\nNodeList", JOB_NODE},
                {"\nBatchHost", JOB_NODE},
                {"\nNumNodes", JOB_NODE_COUNT},
                {" NumCPUs", JOB_CPUS},
                {" NumTasks", JOB_TASKS},
                {" CPUs/Task", JOB_CPUS_PER_TASK},
                {"\nTRES", JOB_TRES},
                {"\nMinMemoryNode", JOB_MEMORY},
                {"\nFeatures", JOB_FEATURES},
                {"\nCommand", JOB_COMMAND},
                {"\nWorkDir", JOB_DIRECTORY},
                {"\nComment", JOB_COMMENT},
                {"\nStdErr", JOB_ERROR},
                {"\nStdOut", JOB_OUTPUT},
                {"\nTresPerNode", JOB_GRES}};

static bool applies(const JobInfo *job, enum job_value value)
{
    return value == JOB_ARRAY_ID || value == JOB_ARRAY_INDEX ? job->in_array
           : value == JOB_COMMENT                            ? *job->comment != '\0'
                                  : value != JOB_GRES || job->resources->gpus;
}

static void print_job(const struct show_request *request, struct job_row *row)
{
    struct arena arena = {0};

    for (size_t i = 0; i < ARRAY_LEN(job_keys); i++) {
        const char *key = job_keys[i].key;

        if (!applies(row->job, job_keys[i].value))
            continue;

        const char *value = columns_escape(&arena, job_value(&arena, row, job_keys[i].value));

        printf("%s%s=%s", *key == '\n' ? request->line_break : "", key + (*key == '\n'),
               *value ? value : "(null)");
    }
    fputs(request->record_end, stdout);
    arena_free(&arena);
}

/* The listing is only the broker's word, so how a job ended is taken from its checked details. */
static bool take_checked_end(struct job_row *row)
{
    if (!job_state_is_final(row->job->record->state))
        return true;
    if (selection_row_details(row))
        row->job = row->details;
    return !row->is_doubtful;
}

static int show_jobs(const struct show_request *request)
{
    struct selection selection = {request->names,
                                  .since_us = request->names ? 0 : clock_wall_us() - RECENT_US,
                                  .folds_arrays = true};
    int status = EXIT_SUCCESS;
    struct job_rows rows;

    if (!selection_find(request->context, request->usage, &selection, &rows))
        return context_fail(request->context);
    if (request->names && !rows.count) {
        log_line("slurm_load_jobs error: Invalid job id specified");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < rows.count; i++)
        if (take_checked_end(&rows.items[i]))
            print_job(request, &rows.items[i]);
        else
            status = EXIT_FAILURE;
    if (!rows.count)
        puts("No jobs in the system");
    return status;
}

static void print_node(const struct show_request *request, const struct partitions *all,
                       const NodeInfo *node)
{
    static const char *const states[] = {[NODE_IDLE] = "IDLE",
                                         [NODE_MIXED] = "MIXED",
                                         [NODE_ALLOCATED] = "ALLOCATED",
                                         [NODE_DRAINING] = "MIXED+DRAIN",
                                         [NODE_DRAINED] = "IDLE+DRAIN",
                                         [NODE_DOWN] = "DOWN+NOT_RESPONDING",
                                         [NODE_PLANNED] = "PLANNED",
                                         [NODE_RESERVED] = "RESERVED",
                                         [NODE_MAINTENANCE] = "MAINTENANCE"};
    struct arena *arena = &request->context->arena;
    const Inventory *has = node->inventory;
    const char *next = request->line_break, *partitions = "";
    uint32_t busy_cpus = has->cpus - node->free_cpus;
    uint64_t busy_mib = has->mem_mib - node->free_mem_mib;

    for (size_t i = 0; i < all->count; i++)
        if (partition_of_node(all->items[i], node))
            partitions = arena_printf(arena, "%s%s%s", partitions, *partitions ? "," : "",
                                      all->items[i]->rules->name);
    printf("NodeName=%s", columns_escape(arena, node->name));
    printf("%sCPUAlloc=%u CPUTot=%u", next, busy_cpus, has->cpus);
    printf("%sAvailableFeatures=%s", next, columns_escape(arena, node_features(arena, node)));
    printf("%sGres=%s", next, columns_escape(arena, node_gres(arena, node)));
    printf("%sRealMemory=%" PRIu64 " AllocMem=%" PRIu64, next, has->mem_mib, busy_mib);
    printf("%sState=%s%sPartitions=%s", next, states[node_state_of(node)], next,
           columns_escape(arena, partitions));
    printf("%sCfgTRES=cpu=%u,mem=%" PRIu64 "M,gres/gpu=%zu", next, has->cpus, has->mem_mib,
           has->n_gpus);
    printf("%sAllocTRES=cpu=%u,mem=%" PRIu64 "M,gres/gpu=%zu", next, busy_cpus, busy_mib,
           has->n_gpus - node->unused_gpus);
    if (*node_reason(arena, node))
        printf("%sReason=%s", next, columns_escape(arena, node_reason(arena, node)));
    fputs(request->record_end, stdout);
}

static bool limits_differ(const PartitionInfo *one, const PartitionInfo *other)
{
    return one->default_time_s != other->default_time_s || one->max_time_s != other->max_time_s;
}

/* Prints one record, for the nodes on which the partition has the same limits as `partition`. */
static void print_partition_record(const struct show_request *request, const struct partitions *all,
                                   size_t index, const PartitionInfo *partition)
{
    struct arena *arena = &request->context->arena;
    const char *next = request->line_break;
    unsigned nodes = 0, cpus = 0;

    printf("PartitionName=%s%sDefault=%s", columns_escape(arena, partition->name), next,
           index ? "NO" : "YES");
    printf("%sDefaultTime=%s MaxNodes=1 MaxTime=%s%sNodes=", next,
           partition->default_time_s ? duration_long(arena, partition->default_time_s) : "NONE",
           partition->max_time_s ? duration_long(arena, partition->max_time_s) : "UNLIMITED", next);
    for (size_t i = 0; i < all->nodes->n_nodes; i++) {
        const NodeInfo *node = all->nodes->nodes[i];
        const PartitionInfo *there = partition_of_node(all->items[index], node);

        if (!there || limits_differ(there, partition))
            continue;
        printf("%s%s", nodes++ ? "," : "", columns_escape(arena, node->name));
        cpus += node->inventory->cpus;
    }
    printf("%sState=UP TotalCPUs=%u TotalNodes=%u%s", next, cpus, nodes, request->record_end);
}

/* Where sites give a partition different limits, there is a record for each. */
static void print_partition(const struct show_request *request, const struct partitions *all,
                            size_t index)
{
    for (const struct partition_part *part = all->items[index]; part; part = part->next) {
        const struct partition_part *first_alike = all->items[index];

        while (limits_differ(first_alike->rules, part->rules))
            first_alike = first_alike->next;
        if (first_alike == part)
            print_partition_record(request, all, index, part->rules);
    }
}

static int show_nodes_or_partitions(const struct show_request *request, bool of_nodes)
{
    struct partitions all;
    bool is_found = !request->names;

    if (!partitions_fetch(request->context, &all))
        return context_fail(request->context);

    struct context *context = request->context;
    struct typed_nodes typed =
        names_typed_nodes(&context->client, &context->arena, request->names, all.nodes);

    for (size_t i = 0; i < (of_nodes ? all.nodes->n_nodes : all.count); i++) {
        if (request->names &&
            !(of_nodes
                  ? names_include_node(&typed, all.nodes->nodes[i]->name, all.nodes->nodes[i]->site)
                  : node_list_has(request->names, all.items[i]->rules->name)))
            continue;
        is_found = true;
        if (of_nodes)
            print_node(request, &all, all.nodes->nodes[i]);
        else
            print_partition(request, &all, i);
    }
    if (!is_found)
        log_line("%s %s not found", of_nodes ? "Node" : "Partition", request->names);
    return is_found ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int show_hostnames(const struct show_request *request)
{
    enum {
        MOST_NAMES = 65536
    };
    const char *list = request->names ? request->names : getenv("SLURM_JOB_NODELIST");

    if (!list)
        usage_error(request->usage, "give a list of nodes, since this is not running in a job");
    if (!node_list_validate(list, &request->context->error))
        return context_fail(request->context);
    if (node_list_size(list) > MOST_NAMES)
        usage_error(request->usage, "a list can have at most %d nodes", MOST_NAMES);
    node_list_print(list);
    return EXIT_SUCCESS;
}

/* These are the settings that workflow managers read. */
static int show_config(struct context *context)
{
    if (!context_client(context))
        return context_fail(context);
    printf("ClusterName             = %s\n", context->client.member.identity.site->name);
    printf("MaxArraySize            = %d\n", SUBMISSION_MOST_JOBS);
    printf("MinJobAge               = %d sec\n", (int)(RECENT_US / SECOND_US));
    return EXIT_SUCCESS;
}

int scontrol_show(struct context *context, const struct usage *usage, const char *subject,
                  const char *names, bool on_one_line)
{
    struct show_request request = {context, usage, names, on_one_line ? " " : "\n   ",
                                   on_one_line ? "\n" : "\n\n"};

    if (list_has("job jobs jobid", subject))
        return show_jobs(&request);
    if (list_has("node nodes", subject))
        return show_nodes_or_partitions(&request, true);
    if (list_has("part partition partitions partitionname", subject))
        return show_nodes_or_partitions(&request, false);
    if (list_has("hostname hostnames", subject))
        return show_hostnames(&request);
    if (list_has("config", subject))
        return show_config(context);
    usage_error(usage, "'show %s' is not supported", subject);
}
