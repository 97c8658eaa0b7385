/* Reloading and reading the grid's rules, and quoting what a job would cost under them. */
#include "broker/api/handlers.h"
#include "broker/config/config.h"
#include "broker/db/members.h"
#include "broker/service/files.h"
#include "broker/service/ledger.h"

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
    core_set_rules(broker->core, &broker->config.rules);
    rules_free(&before.rules);
    broker->prune_us = 0;
    files_set_rules(broker);
    /* Peers learn these two settings only from the Welcome, so they must all connect again. */
    broker->must_reconnect_peers =
        fresh.heartbeat_us != before.heartbeat_us || fresh.keep_s != before.keep_s;
    ledger_note_action(broker, request->session, "reloaded %s", broker->config_path);
    reply_done(request, 1,
               core_rules_warning(broker->core, request->session->principal->site, request->arena));
}

static PartitionInfo *describe_partition(struct core *core, const char *site, struct arena *arena,
                                         size_t index)
{
    const struct partition *partition = &core_site_rules(core, site)->partitions.items[index];
    ARENA_NEW(arena, PartitionInfo, info, PARTITION_INFO__INIT);

    info->name = (char *)partition->name;
    info->gpu_model = (char *)partition->gpu_model;
    info->nodes = (char *)partition->nodes;
    info->gpus = core_partition_gpus(core, site, index);
    info->cpus_per_gpu = partition->cpus_per_gpu;
    info->mem_per_gpu_mib = partition->mem_per_gpu_mib;
    info->min_gpus = partition->min_gpus;
    info->default_time_s = partition->default_time_s;
    info->max_time_s = partition->max_time_s;
    info->price = partition->price;
    return info;
}

static QosInfo *describe_qos(struct core *core, struct arena *arena, const struct qos *qos)
{
    const struct rules *rules = core_rules(core);
    ARENA_NEW(arena, QosInfo, info, QOS_INFO__INIT);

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

static AliasInfo *describe_alias(struct arena *arena, const struct alias *alias)
{
    ARENA_NEW(arena, AliasInfo, info, ALIAS_INFO__INIT);

    info->kind = (char *)alias_kind_names[alias->kind];
    info->name = (char *)alias->name;
    info->meaning = (char *)alias->meaning;
    return info;
}

void handle_read_rules(const struct request *request)
{
    struct broker *broker = request->broker;
    const struct rules *rules = core_rules(broker->core);
    RulesInfo info = RULES_INFO__INIT;

    info.policy = (char *)rules_policy_name(rules);
    info.order = (char *)rules_policy_order(rules);
    info.currency = (char *)rules->currency;
    info.prepaid = rules->prepaid;
    info.warning =
        (char *)core_rules_warning(broker->core, request->session->principal->site, request->arena);
    session_charge_rows(request->session, core_totals(broker->core).nodes);
    info.partitions = ARENA_ARRAY(request->arena, PartitionInfo *, rules->partitions.len);
    for (; info.n_partitions < rules->partitions.len; info.n_partitions++)
        info.partitions[info.n_partitions] = describe_partition(
            broker->core, request->session->principal->site, request->arena, info.n_partitions);
    info.qos = ARENA_ARRAY(request->arena, QosInfo *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        info.qos[info.n_qos++] = describe_qos(broker->core, request->arena, qos);
    info.aliases = ARENA_ARRAY(request->arena, AliasInfo *, rules->aliases.len);
    VEC_EACH (alias, rules->aliases)
        info.aliases[info.n_aliases++] = describe_alias(request->arena, alias);
    reply(request, MESSAGE_OF(RULES, rules, &info));
}

void handle_ask_quote(const struct request *request)
{
    struct broker *broker = request->broker;
    const Resources *wanted = request->message->ask_quote;
    Reach reach = REACH__INIT;
    struct error error;
    Quote quote;

    reach.sites = request->message->quote_sites;
    reach.n_sites = request->message->n_quote_sites;
    if (resources_validate(wanted, &error) &&
        sites_exist(broker->store, reach.sites, reach.n_sites, &error) &&
        core_quote_resources(broker->core, request->session->principal->id, wanted, &reach, &quote,
                             &error))
        reply(request, MESSAGE_OF(QUOTE, quote, &quote));
    else
        refuse(request, "%s", error.text);
}
