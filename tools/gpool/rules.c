/* gpool rules: shows the grid's policy, and one site's partitions, QoS and aliases. */
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

static json_t *json_of_partition(const PartitionInfo *partition)
{
    json_t *out = json_object();

    json_set(out, "name", json_text_or_null(partition->name));
    json_set(out, "gpu_model", json_text_or_null(partition->gpu_model));
    json_set(out, "nodes", json_text_or_null(partition->nodes));
    json_set(out, "gpus", json_integer(partition->gpus));
    json_set(out, "cpus_per_gpu", json_count_or_null(partition->cpus_per_gpu));
    json_set(out, "mem_per_gpu_mib", json_count_or_null(partition->mem_per_gpu_mib));
    json_set(out, "min_gpus", json_integer(partition->min_gpus));
    json_set(out, "default_time_s", json_count_or_null(partition->default_time_s));
    json_set(out, "max_time_s", json_count_or_null(partition->max_time_s));
    json_set(out, "price", json_of_money(partition->price));
    return out;
}

static json_t *json_of_qos(const QosInfo *qos)
{
    json_t *out = json_object();

    json_set(out, "name", json_text_or_null(qos->name));
    json_set(out, "default", json_boolean(qos->is_default));
    json_set(out, "users", json_text_or_null(qos->users));
    json_set(out, "priority", json_integer(qos->priority));
    json_set(out, "max_running_per_user", json_count_or_null(qos->max_running_per_user));
    json_set(out, "max_submitted_per_user", json_count_or_null(qos->max_submitted_per_user));
    json_set(out, "max_gpus_per_user", json_count_or_null(qos->max_gpus_per_user));
    json_set(out, "max_gpus_per_job", json_count_or_null(qos->max_gpus_per_job));
    json_set(out, "max_time_s", json_count_or_null(qos->max_time_s));
    return out;
}

static json_t *json_of_rules(const RulesInfo *rules)
{
    json_t *partitions = json_array(), *qos = json_array(), *aliases = json_array();

    for (size_t i = 0; i < rules->n_partitions; i++)
        json_array_append_new(partitions, json_of_partition(rules->partitions[i]));
    for (size_t i = 0; i < rules->n_qos; i++)
        json_array_append_new(qos, json_of_qos(rules->qos[i]));
    for (size_t i = 0; i < rules->n_aliases; i++)
        json_array_append_new(
            aliases, json_pack("{sososo}", "kind", json_text_or_null(rules->aliases[i]->kind),
                               "name", json_text_or_null(rules->aliases[i]->name), "meaning",
                               json_text_or_null(rules->aliases[i]->meaning)));

    json_t *out =
        json_pack("{sososbsososo}", "policy", json_text_or_null(rules->policy), "currency",
                  json_text_or_null(rules->currency), "prepaid", rules->prepaid, "partitions",
                  partitions, "qos", qos, "aliases", aliases);

    json_set(out, "site", json_text_or_null(rules->site));
    json_set(out, "preempt_grace_s", json_integer(rules->preempt_grace_s));
    json_set(out, "idle_warning_s", json_count_or_null(rules->idle_warning_s));
    json_set(out, "idle_end_s", json_count_or_null(rules->idle_end_s));
    json_set(out, "other_sites", json_of_texts(rules->other_site_names, rules->n_other_site_names));
    json_set(out, "origin", json_text_or_null(rules->origin));
    return out;
}

static void count_cell(struct table *table, uint32_t count)
{
    table_cell(table, count ? "%u" : "-", count);
}

static void time_cell(struct table *table, uint32_t seconds)
{
    table_cell(table, "%s", seconds ? format_duration(seconds).text : "-");
}

static void print_partitions(const RulesInfo *rules)
{
    struct table table;

    table_start(&table, "PARTITION MODEL NODES >GPUS >CORES/GPU >MEMORY/GPU >LEAST-GPUS "
                        ">DEFAULT-TIME >MAX-TIME >PRICE/GPU-HOUR");
    for (size_t i = 0; i < rules->n_partitions; i++) {
        const PartitionInfo *partition = rules->partitions[i];

        table_cell(&table, "%s", partition->name);
        table_cell(&table, "%s", *partition->gpu_model ? partition->gpu_model : "any");
        table_cell(&table, "%s", *partition->nodes ? partition->nodes : "any");
        table_cell(&table, "%u", partition->gpus);
        count_cell(&table, partition->cpus_per_gpu);
        table_cell(&table, "%s",
                   partition->mem_per_gpu_mib ? format_size(partition->mem_per_gpu_mib).text : "-");
        table_cell(&table, "%u", partition->min_gpus);
        time_cell(&table, partition->default_time_s);
        time_cell(&table, partition->max_time_s);
        table_cell(&table, "%s", money_label(partition->price, rules->currency).text);
    }
    putchar('\n');
    table_print(&table);
}

static void print_qos(const RulesInfo *rules)
{
    struct table table;

    table_start(&table,
                "QOS >LEVEL >RUNNING/USER >SUBMITTED/USER >GPUS/USER >GPUS/JOB >MAX-TIME FOR");
    for (size_t i = 0; i < rules->n_qos; i++) {
        const QosInfo *qos = rules->qos[i];

        table_cell(&table, "%s%s", qos->name, qos->is_default ? " (default)" : "");
        table_cell(&table, "%u", qos->priority);
        count_cell(&table, qos->max_running_per_user);
        count_cell(&table, qos->max_submitted_per_user);
        count_cell(&table, qos->max_gpus_per_user);
        count_cell(&table, qos->max_gpus_per_job);
        time_cell(&table, qos->max_time_s);
        table_cell(&table, "%s", *qos->users ? qos->users : "everyone");
    }
    putchar('\n');
    table_print(&table);
}

static void print_aliases(const RulesInfo *rules)
{
    struct table table;

    table_start(&table, "ALIAS OF MEANS");
    for (size_t i = 0; i < rules->n_aliases; i++) {
        const AliasInfo *alias = rules->aliases[i];

        table_cell(&table, "%s", alias->name);
        table_cell(&table, "%s", alias->kind);
        table_cell(&table, "%s", *alias->meaning ? alias->meaning : "any");
    }
    putchar('\n');
    table_print(&table);
}

static void print_settings(struct arena *arena, const RulesInfo *rules)
{
    print_text_line(
        arena_printf(arena, "Policy %s: the queue goes by %s.", rules->policy, rules->order));
    if (rules->n_other_site_names)
        print_text_line(
            arena_printf(arena, "These rules hold on the nodes of site %s.", rules->site));
    if (*rules->origin)
        print_text_line(arena_printf(arena, "They come from %s.", rules->origin));
    if (rules->prepaid)
        puts("Accounts are prepaid: a job that has a price starts only while its account has "
             "money.");
    if (rules->idle_end_s)
        printf("A job whose GPUs are idle for %s is cancelled.\n",
               format_duration(rules->idle_end_s).text);
}

static void print_rules(struct arena *arena, const RulesInfo *rules)
{
    const char *others = "";

    print_settings(arena, rules);
    if (rules->n_partitions)
        print_partitions(rules);
    else
        puts(
            "The rules define no partitions, so each GPU model is a partition, and jobs are free.");
    if (rules->n_qos)
        print_qos(rules);
    else
        puts("The rules define no QoS, so there are no per-user limits.");
    if (rules->n_aliases)
        print_aliases(rules);
    for (size_t i = 0; i < rules->n_other_site_names; i++)
        others = arena_printf(arena, "%s%s%s", others, i ? ", " : "", rules->other_site_names[i]);
    if (!*others)
        return;
    putchar('\n');
    print_text_line(arena_printf(
        arena, "Every other site (%s) has rules of its own; see 'gpool rules --site %s'.", others,
        rules->other_site_names[0]));
}

/* A tab becomes a space, which means the same in the file, so that it need not be escaped. */
static void print_file(struct arena *arena, blob text)
{
    char *rest = arena_copy(arena, text.data, text.len);

    for (char *tab = rest; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    while (rest && *rest)
        print_text_line(strsep(&rest, "\n"));
}

int command_rules(struct context *context, int argc, char **argv)
{
    enum {
        SITE,
        INI,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [SITE] = {"site", 0, "NAME", "the site whose rules to show (default: your own)"},
        [INI] = {"ini", 0, NULL,
                 "for the site's operators: print them as a file to edit and reload"},
        [JSON] = JSON_FLAG};
    static const struct usage usage = {"gpool rules",
                                       "[OPTIONS]",
                                       "Show the queue's policy, and the rules that hold on one "
                                       "site's nodes: the partitions with\n"
                                       "their prices, and each QoS with its limits.",
                                       "gpool rules --site lab-b",
                                       flags,
                                       FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    RulesQuery query = RULES_QUERY__INIT;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[INI] && values[JSON])
        usage_error(&usage, "give only one of --ini and --json");
    if (values[SITE])
        query.site = (char *)values[SITE] + (*values[SITE] == '@');
    if (values[SITE] && !text_is_name(query.site))
        usage_error(&usage, "--site: '%s' cannot be a site's name; see 'gpool sites'", query.site);
    query.with_text = values[INI] != NULL;

    const Message *reply =
        context_ask(context, MESSAGE_OF(READ_RULES, read_rules, &query), MESSAGE__BODY_RULES);

    if (!reply)
        return context_fail(context);
    if (*reply->rules->warning)
        log_line("warning: %s", reply->rules->warning);
    if (values[INI])
        print_file(&context->arena, reply->rules->text);
    else if (values[JSON])
        json_print(json_of_rules(reply->rules));
    else
        print_rules(&context->arena, reply->rules);
    return EXIT_SUCCESS;
}
