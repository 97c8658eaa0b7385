/* Describes the rules that are in force at a site. */
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/site_rules.h"

static PartitionInfo *describe_partition(struct broker *broker, const char *site, size_t index)
{
    const struct partition *partition =
        &core_site_rules(broker->core, site)->partitions.items[index];
    ARENA_NEW(&broker->arena, PartitionInfo, info, PARTITION_INFO__INIT);

    info->name = (char *)partition->name;
    info->gpu_model = (char *)partition->gpu_model;
    info->nodes = names_for_file(&broker->arena, site_rules_naming(broker, site), partition->nodes);
    info->gpus = core_partition_gpus(broker->core, site, index);
    info->cpus_per_gpu = partition->cpus_per_gpu;
    info->mem_per_gpu_mib = partition->mem_per_gpu_mib;
    info->min_gpus = partition->min_gpus;
    info->default_time_s = partition->default_time_s;
    info->max_time_s = partition->max_time_s;
    info->price = partition->price;
    return info;
}

static QosInfo *describe_qos(const struct rules *rules, struct arena *arena, const struct qos *qos)
{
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

static RulesInfo *describe_site(const struct request *request, char *site)
{
    struct broker *broker = request->broker;
    const struct rules *grid = core_rules(broker->core),
                       *rules = core_site_rules(broker->core, site);
    struct arena *arena = request->arena;
    ARENA_NEW(arena, RulesInfo, info, RULES_INFO__INIT);

    info->site = site;
    info->policy = (char *)rules_policy_name(grid);
    info->order = (char *)rules_policy_order(grid);
    info->currency = (char *)grid->currency;
    info->prepaid = rules->prepaid;
    info->preempt_grace_s = rules->preempt_grace_s;
    info->idle_warning_s = rules->idle_warning_s;
    info->idle_end_s = rules->idle_end_s;
    info->partitions = ARENA_ARRAY(arena, PartitionInfo *, rules->partitions.len);
    for (; info->n_partitions < rules->partitions.len; info->n_partitions++)
        info->partitions[info->n_partitions] = describe_partition(broker, site, info->n_partitions);
    info->qos = ARENA_ARRAY(arena, QosInfo *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        info->qos[info->n_qos++] = describe_qos(rules, arena, qos);
    info->aliases = ARENA_ARRAY(arena, AliasInfo *, rules->aliases.len);
    VEC_EACH (alias, rules->aliases)
        info->aliases[info->n_aliases++] = describe_alias(arena, alias);
    session_charge_rows(request->session, 1 + rules_info__get_packed_size(info) / ROW_BYTES);
    return info;
}

static void add_other_sites(const struct request *request, RulesInfo *info)
{
    struct store *store = request->broker->store;
    VEC(char *) names = {0};

    for (struct scan at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (strcmp((const char *)at.key.bytes, info->site) != 0 &&
            !((SiteRecord *)scan_load(&at, request->arena, &site_record__descriptor))->revoked)
            VEC_PUSH(names, arena_strdup(request->arena, (const char *)at.key.bytes));
    session_charge_rows(request->session, names.len);
    info->other_site_names = ARENA_ARRAY(request->arena, char *, names.len);
    info->other_sites = ARENA_ARRAY(request->arena, RulesInfo *, names.len);
    VEC_EACH (name, names) {
        info->other_site_names[info->n_other_site_names++] = *name;
        if (request->message->read_rules->with_other_sites)
            info->other_sites[info->n_other_sites++] = describe_site(request, *name);
    }
    VEC_FREE(names);
}

/* A job's credential does not carry an operator's rights. */
static bool is_operator_of(const struct session *session, const char *site)
{
    return session->principal->claim->role == ROLE__ROLE_OPERATOR && !session_job_site(session) &&
           strcmp(session->principal->site, site) == 0;
}

void handle_read_rules(const struct request *request)
{
    struct broker *broker = request->broker;
    const RulesQuery *query = request->message->read_rules;
    char *site = *query->site ? query->site : request->session->principal->site;
    struct error error;

    if (!sites_exist(broker->store, &site, 1, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    if (query->with_text && !is_operator_of(request->session, site)) {
        refuse(request, "the file of rules is only for the operators of site %s; leave out --ini",
               site);
        return;
    }

    RulesInfo *info = describe_site(request, site);
    const char *text = site_rules_of(broker, site)->text;

    info->warning = (char *)core_rules_warning(broker->core, site, request->arena);
    if (is_operator_of(request->session, site))
        info->origin = (char *)site_rules_origin(broker, site);
    if (query->with_text)
        info->text = blob_of_text(text && *text ? text : "[grid]\n");
    add_other_sites(request, info);
    session_charge_rows(request->session,
                        core_totals(broker->core).nodes + info->text.len / ROW_BYTES);
    reply(request, MESSAGE_OF(RULES, rules, info));
}
