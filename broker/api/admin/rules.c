/* Reloading and reading the grid's rules, and quoting what a job would cost under them. */
#include "broker/api/handlers.h"
#include "broker/config/config.h"
#include "broker/db/members.h"
#include "broker/service/files.h"
#include "broker/service/ledger.h"

/* The first thing that is allowed, and is more likely a slip. */
static const char *rules_warning(struct broker *broker)
{
    const struct rules *rules = broker->core.rules;
    const struct amount *totals = broker->core.cluster.partition_totals;

    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster)
        for (size_t i = 0; rules->partitions.len && i < node->inventory->n_gpus; i++)
            if (!node->devices[i].partitions)
                return arena_printf(&broker->arena,
                                    "node %s has a GPU (%s) that is in no partition, and so has no "
                                    "price or time limit",
                                    node->name, node->devices[i].gpu->model);
    for (size_t i = 0; i < rules->partitions.len; i++)
        if (rules->partitions.items[i].price && !rules->partitions.items[i].cpus_per_gpu &&
            totals[i].cpus && !totals[i].milligpus)
            return arena_printf(&broker->arena,
                                "partition %s has no GPUs, so it charges nothing; with "
                                "cpus_per_gpu = 1 its price is for each core",
                                rules->partitions.items[i].name);
    return rules->qos.len && !rules_qos(rules, rules->default_qos)
               ? "there is no default_qos, so a job without --qos is under no limit"
               : "";
}

void handle_reload(const struct request *request)
{
    struct broker *broker = request->broker;
    struct config fresh, before = broker->config;
    struct error error;

    if (!broker->config_path) {
        refuse(request, "the broker has no file of rules; start it with --config FILE");
        return;
    }
    if (!config_load(broker->config_path, &fresh, &error)) {
        refuse(request, "%s; the old rules stay", error.text);
        return;
    }
    broker->config = fresh;
    core_set_rules(&broker->core, &broker->config.rules);
    rules_free(&before.rules);
    broker->prune_us = 0;
    files_set_rules(broker);
    /* Peers learn these two settings only from the Welcome, so they must all connect again. */
    broker->must_reconnect_peers =
        fresh.heartbeat_us != before.heartbeat_us || fresh.keep_s != before.keep_s;
    ledger_note_action(broker, request->session, "reloaded %s", broker->config_path);
    reply_done(request, 1, rules_warning(broker));
}

static PartitionInfo *describe_partition(struct broker *broker, size_t index)
{
    const struct partition *partition = &broker->core.rules->partitions.items[index];
    ARENA_NEW(&broker->arena, PartitionInfo, info, PARTITION_INFO__INIT);

    info->name = (char *)partition->name;
    info->gpu_model = (char *)partition->gpu_model;
    info->nodes = (char *)partition->nodes;
    info->gpus = (uint32_t)whole_gpus(broker->core.cluster.partition_totals[index].milligpus);
    info->cpus_per_gpu = partition->cpus_per_gpu;
    info->mem_per_gpu_mib = partition->mem_per_gpu_mib;
    info->min_gpus = partition->min_gpus;
    info->default_time_s = partition->default_time_s;
    info->max_time_s = partition->max_time_s;
    info->price = partition->price;
    return info;
}

static QosInfo *describe_qos(struct broker *broker, const struct qos *qos)
{
    const struct rules *rules = broker->core.rules;
    ARENA_NEW(&broker->arena, QosInfo, info, QOS_INFO__INIT);

    info->name = (char *)qos->name;
    info->users = (char *)qos->users;
    info->priority = qos->priority;
    info->max_running_per_user = qos->max_running_per_user;
    info->max_submitted_per_user = qos->max_submitted_per_user;
    info->max_gpus_per_user = qos->max_gpus_per_user;
    info->max_gpus_per_job = qos->max_gpus_per_job;
    info->max_time_s = qos->max_time_s;
    info->is_default = qos == rules_qos(rules, rules->default_qos);
    return info;
}

static AliasInfo *describe_alias(struct broker *broker, const struct alias *alias)
{
    ARENA_NEW(&broker->arena, AliasInfo, info, ALIAS_INFO__INIT);

    info->kind = (char *)alias_kind_names[alias->kind];
    info->name = (char *)alias->name;
    info->meaning = (char *)alias->meaning;
    return info;
}

void handle_read_rules(const struct request *request)
{
    struct broker *broker = request->broker;
    const struct rules *rules = broker->core.rules;
    RulesInfo info = RULES_INFO__INIT;

    info.policy = (char *)rules->policy->name;
    info.order = (char *)rules->policy->order;
    info.currency = (char *)rules->currency;
    info.prepaid = rules->prepaid;
    info.warning = (char *)rules_warning(broker);
    session_charge_rows(request->session, tree_size(&broker->core.cluster.nodes));
    info.partitions = ARENA_ARRAY(request->arena, PartitionInfo *, rules->partitions.len);
    for (; info.n_partitions < rules->partitions.len; info.n_partitions++)
        info.partitions[info.n_partitions] = describe_partition(broker, info.n_partitions);
    info.qos = ARENA_ARRAY(request->arena, QosInfo *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        info.qos[info.n_qos++] = describe_qos(broker, qos);
    info.aliases = ARENA_ARRAY(request->arena, AliasInfo *, rules->aliases.len);
    VEC_EACH (alias, rules->aliases)
        info.aliases[info.n_aliases++] = describe_alias(broker, alias);
    reply(request, MESSAGE_OF(RULES, rules, &info));
}

void handle_ask_quote(const struct request *request)
{
    struct broker *broker = request->broker;
    Reach reach = REACH__INIT;
    struct error error;
    Quote quote;

    reach.sites = request->message->quote_sites;
    reach.n_sites = request->message->n_quote_sites;
    if (!resources_validate(request->message->ask_quote, &error) ||
        !sites_exist(broker->store, reach.sites, reach.n_sites, &error)) {
        refuse(request, "%s", error.text);
        return;
    }

    struct resource_request *wanted =
        request_get(&broker->core.requests, request->message->ask_quote, &reach);
    bool is_priced = core_quote(&broker->core, wanted, &quote, &error);

    if (is_priced && !core_could_run(&broker->core, &(struct job_template){wanted}, &error))
        quote.warning = error.text;
    if (is_priced)
        reply(request, MESSAGE_OF(QUOTE, quote, &quote));
    else
        refuse(request, "%s", error.text);
    request_release(&broker->core.requests, wanted);
}
