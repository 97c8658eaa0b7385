/* sinfo lists the partitions and their nodes. */
#include <inttypes.h>
#include <string.h>

#include "base/lists.h"
#include "tools/slurm/columns.h"
#include "tools/slurm/duration.h"
#include "tools/slurm/names.h"
#include "tools/slurm/node_values.h"
#include "tools/slurm/partitions.h"

enum value {
    PARTITION,
    PARTITION_NAME,
    AVAILABLE,
    TIME_LIMIT,
    DEFAULT_TIME,
    SHORT_STATE,
    LONG_STATE,
    HOST,
    CPUS,
    MEMORY,
    FREE_MEMORY,
    GRES,
    GRES_USED,
    FEATURES,
    REASON,
    SITE,
    /* The values from here on sum over a row's nodes. Those above are the same for all of them. */
    NODE_COUNT,
    NODE_LIST,
    NODES_BY_USE,
    NODES_IN_USE,
    CPUS_BY_USE
};

static const struct field fields[] = {{PARTITION, "PARTITION", 'P', "Partition"},
                                      {PARTITION_NAME, "PARTITION", 'R', "PartitionName"},
                                      {AVAILABLE, "AVAIL", 'a', "Available"},
                                      {TIME_LIMIT, "TIMELIMIT", 'l', "Time"},
                                      {DEFAULT_TIME, "DEFAULTTIME", 'L', "DefaultTime"},
                                      {SHORT_STATE, "STATE", 't', "StateCompact"},
                                      {LONG_STATE, "STATE", 'T', "StateLong"},
                                      {HOST, "HOSTNAMES", 'n', "NodeHost"},
                                      {CPUS, "CPUS", 'c', "CPUs"},
                                      {MEMORY, "MEMORY", 'm', "Memory"},
                                      {FREE_MEMORY, "FREE_MEM", 'e', "FreeMem"},
                                      {GRES, "GRES", 'G', "Gres"},
                                      {GRES_USED, "GRES_USED", 0, "GresUsed"},
                                      {FEATURES, "AVAIL_FEATURES", 'f', "Features"},
                                      {FEATURES, "ACTIVE_FEATURES", 'b', "features_act"},
                                      {REASON, "REASON", 'E', "Reason"},
                                      {SITE, "CLUSTER", 'V', "Cluster"},
                                      {NODE_COUNT, "NODES", 'D', "Nodes"},
                                      {NODE_LIST, "NODELIST", 'N', "NodeList"},
                                      {NODES_BY_USE, "NODES(A/I/O/T)", 'F', "NodeAIOT"},
                                      {NODES_IN_USE, "NODES(A/I)", 'A', "NodeAI"},
                                      {CPUS_BY_USE, "CPUS(A/I/O/T)", 'C', "CPUsState"},
                                      {0}};

static const char *const states[][2] = {[NODE_IDLE] = {"idle", "idle"},
                                        [NODE_MIXED] = {"mix", "mixed"},
                                        [NODE_ALLOCATED] = {"alloc", "allocated"},
                                        [NODE_PLANNED] = {"plnd", "planned"},
                                        [NODE_RESERVED] = {"resv", "reserved"},
                                        [NODE_MAINTENANCE] = {"maint", "maint"},
                                        [NODE_DRAINING] = {"drng", "draining"},
                                        [NODE_DRAINED] = {"drain", "drained"},
                                        [NODE_DOWN] = {"down*", "down*"}};

enum {
    PARTITIONS,
    NODES,
    STATES,
    BY_NODE,
    SUMMARY,
    LONG,
    REASONS,
    NO_HEADER,
    CODES,
    WORDS,
    ALL,
    EXACT,
    NO_CONVERT,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [PARTITIONS] = {"partition", 'p', "NAMES", "only these partitions", true},
    [NODES] = {"nodes", 'n', "NODES", "only these nodes", true},
    [STATES] = {"states", 't', "STATES",
                "only nodes that are idle, mix, alloc, plnd, resv, maint, drain or down", true},
    [BY_NODE] = {"Node", 'N', NULL, "a row for each node"},
    [SUMMARY] = {"summarize", 's', NULL, "a row for each partition"},
    [LONG] = {"long", 'l', NULL, "add cores, memory and GPUs"},
    [REASONS] = {"list-reasons", 'R', NULL, "say why a job of yours would not start on a node"},
    [NO_HEADER] = {"noheader", 'h', NULL, "print no header"},
    [CODES] = {"format", 'o', "FORMAT", "the columns, like '%P %G %N'"},
    [WORDS] = {"Format", 'O', "FIELDS", "the columns by name, like NodeList,Gres:30,GresUsed"},
    [ALL] = {"all", 'a'},
    [EXACT] = {"exact", 'e'},
    [NO_CONVERT] = {"noconvert"},
};

static const struct usage usage = {
    "sinfo",
    "[OPTIONS]",
    "List the partitions and their nodes. The one named 'all' has every node.",
    "sinfo -N -O NodeList,Gres,GresUsed",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

struct tally {
    unsigned busy, idle, other;
};

struct row {
    const char *key;
    const PartitionInfo *partition;
    bool is_default;
    VEC(const NodeInfo *) nodes;
};

static const char *summed_value(struct arena *arena, const struct row *row, enum value which)
{
    struct tally nodes = {0}, cpus = {0};
    struct buffer names = {0};

    VEC_EACH (each, row->nodes) {
        const NodeInfo *node = *each;
        bool is_open = node_state_of(node) <= NODE_ALLOCATED;

        *(!is_open ? &nodes.other : node->jobs ? &nodes.busy : &nodes.idle) += 1;
        *(is_open ? &cpus.idle : &cpus.other) += node->free_cpus;
        cpus.busy += node->inventory->cpus - node->free_cpus;
        buffer_printf(&names, "%s%s", names.len ? "," : "", node->name);
    }

    struct tally shown = which == CPUS_BY_USE ? cpus : nodes;
    const char *text = which == NODE_COUNT  ? arena_printf(arena, "%zu", row->nodes.len)
                       : which == NODE_LIST ? arena_strdup(arena, buffer_text(&names))
                       : which == NODES_IN_USE
                           ? arena_printf(arena, "%u/%u", shown.busy, shown.idle)
                           : arena_printf(arena, "%u/%u/%u/%u", shown.busy, shown.idle, shown.other,
                                          shown.busy + shown.idle + shown.other);

    buffer_free(&names);
    return text;
}

static const char *node_value(struct arena *arena, const NodeInfo *node, enum value which)
{
    switch (which) {
    case SHORT_STATE:
    case LONG_STATE:
        return states[node_state_of(node)][which == LONG_STATE];
    case HOST:
        return node->name;
    case CPUS:
        return arena_printf(arena, "%u", node->inventory->cpus);
    case MEMORY:
    case FREE_MEMORY:
        return arena_printf(arena, "%" PRIu64,
                            which == MEMORY ? node->inventory->mem_mib : node->free_mem_mib);
    case GRES:
        return node_gres(arena, node);
    case GRES_USED:
        return arena_printf(arena, "gpu:%zu", node->inventory->n_gpus - node->unused_gpus);
    case FEATURES:
        return node_features(arena, node);
    case REASON:
        return *node_reason(arena, node) ? node_reason(arena, node)
               : node->reachable         ? "none"
                                         : "Not responding";
    default:
        return node->site;
    }
}

static const char *row_value(struct arena *arena, void *at, int field_id)
{
    const struct row *row = at;
    const PartitionInfo *partition = row->partition;

    switch (field_id) {
    case PARTITION:
    case PARTITION_NAME:
        return arena_printf(arena, "%s%s", partition->name,
                            row->is_default && field_id == PARTITION ? "*" : "");
    case AVAILABLE:
        return "up";
    case TIME_LIMIT:
        return partition->max_time_s ? duration_short(arena, partition->max_time_s) : "infinite";
    case DEFAULT_TIME:
        return partition->default_time_s ? duration_short(arena, partition->default_time_s) : "n/a";
    default:
        return field_id >= NODE_COUNT ? summed_value(arena, row, field_id)
               : row->nodes.len       ? node_value(arena, row->nodes.items[0], field_id)
                                      : "n/a";
    }
}

static const char *default_format(struct arena *arena, const char **values,
                                  const struct partitions *all)
{
    size_t partition = strlen("PARTITION"), node = strlen("NODELIST"), reason = 40;

    for (size_t i = 0; i < all->count; i++)
        partition = MAX(partition, strlen(all->items[i]->rules->name));
    for (size_t i = 0; i < all->nodes->n_nodes; i++) {
        node = MAX(node, strlen(all->nodes->nodes[i]->name));
        if (node_state_of(all->nodes->nodes[i]) > NODE_ALLOCATED)
            reason = MAX(reason, strlen(node_reason(arena, all->nodes->nodes[i])));
    }
    if (values[REASONS])
        return arena_printf(arena, "%%%zuE %%N", reason);
    if (values[SUMMARY])
        return arena_printf(arena, "%%%zuP %%.5a %%.10l %%.16F  %%N", partition);
    if (values[BY_NODE])
        return arena_printf(arena, "%%%zuN %%.6D %%.%zuP %s", node, partition,
                            values[LONG] ? "%.11T %.4c %.8m %G" : "%6t");
    return arena_printf(arena, "%%%zuP %%.5a %%.10l %%.6D %s %%N", partition,
                        values[LONG] ? "%.11T %.4c %.8m %.24G" : "%.6t");
}

static bool is_wanted(const char **values, struct typed_nodes *typed, const NodeInfo *node)
{
    enum node_state state = node_state_of(node);
    const char *wanted = values[STATES];

    return names_include_node(typed, node->name, node->site) &&
           (!values[REASONS] || state > NODE_ALLOCATED) &&
           (!wanted || list_has(wanted, "all") || list_has(wanted, states[state][0]) ||
            list_has(wanted, states[state][1]) ||
            (state >= NODE_DRAINING && list_has(wanted, state == NODE_DOWN ? "down" : "drain")));
}

typedef VEC(struct row) row_list;

/* Adds a node, or with NULL an empty partition. Nodes that agree in all columns share a row. */
static void add_row(struct arena *arena, const struct columns *columns, row_list *rows,
                    struct row row, const NodeInfo *node)
{
    if (node)
        VEC_PUSH(row.nodes, node);
    for (size_t i = 0; i < columns->count; i++)
        if (columns->items[i].field->id < NODE_COUNT)
            row.key = arena_printf(arena, "%s\n%s", row.key,
                                   row_value(arena, &row, columns->items[i].field->id));
    VEC_EACH (known, *rows) {
        if (strcmp(known->key, row.key) != 0)
            continue;
        VEC_FREE(row.nodes);
        VEC_EACH (other, known->nodes)
            node = *other == node ? NULL : node;
        if (node)
            VEC_PUSH(known->nodes, node);
        return;
    }
    VEC_PUSH(*rows, row);
}

static row_list make_rows(struct context *context, const char **values,
                          const struct partitions *all, const struct columns *columns)
{
    struct arena *arena = &context->arena;
    struct typed_nodes typed =
        names_typed_nodes(&context->client, arena, values[NODES], all->nodes);
    row_list rows = {0};

    for (size_t i = 0; i < all->count; i++) {
        struct row row = {"", all->items[i]->rules, i == 0};
        bool is_empty = !values[BY_NODE] && !values[REASONS];

        if (values[PARTITIONS] && !list_has(values[PARTITIONS], row.partition->name))
            continue;
        for (size_t j = 0; j < all->nodes->n_nodes; j++) {
            const NodeInfo *node = all->nodes->nodes[j];
            struct row with_node = {values[BY_NODE] ? node->name : "",
                                    partition_of_node(all->items[i], node), row.is_default};

            if (!with_node.partition || !is_wanted(values, &typed, node))
                continue;
            add_row(arena, columns, &rows, with_node, node);
            is_empty = false;
        }
        if (is_empty && !values[NODES] && !values[STATES])
            add_row(arena, columns, &rows, row, NULL);
    }
    return rows;
}

int sinfo_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct arena *arena = &context->arena;
    struct partitions all;
    struct columns columns;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (!partitions_fetch(context, &all))
        return context_fail(context);

    const char *codes = values[CODES] ? values[CODES] : getenv("SINFO_FORMAT");

    if (values[WORDS] ? !columns_from_words(arena, fields, values[WORDS], &columns, &context->error)
                      : !columns_from_codes(arena, fields,
                                            codes ? codes : default_format(arena, values, &all),
                                            &columns, &context->error))
        usage_error(&usage, "%s", context->error.text);

    row_list rows = make_rows(context, values, &all, &columns);

    if (!values[NO_HEADER])
        columns_print_header(&columns);
    VEC_EACH (row, rows) {
        columns_print_row(&columns, row_value, row);
        VEC_FREE(row->nodes);
    }
    VEC_FREE(rows);
    return EXIT_SUCCESS;
}
