#include "broker/config/keys.h"

#define GRID(field) offsetof(struct config, field), .is_grid_wide = true
#define SITE(field) offsetof(struct config, field)
static const struct setting grid_settings[] = {
    {"policy", &policy_value, GRID(rules)},
    {"ordinal_ties", &ties_value, GRID(rules.ties_by_submission)},
    {"patience", &period_us_value, GRID(rules.patience_us)},
    {"placement", &placement_value, GRID(rules)},
    {"backfill", &backfill_value, GRID(rules.backfill)},
    {"ageing", &time_value, GRID(rules.ageing_s)},
    {"half_life", &time_value, GRID(rules.half_life_s)},
    {"currency", &currency_value, GRID(rules.currency)},
    {"prepaid", &switch_value, SITE(rules.prepaid)},
    {"default_qos", &default_qos_value, SITE(rules)},
    {"preempt_grace", &time_value, SITE(rules.preempt_grace_s)},
    {"idle_warning", &period_value, SITE(rules.idle_warning_s)},
    {"idle_end", &period_value, SITE(rules.idle_end_s)},
    {"heartbeat", &heartbeat_value, GRID(heartbeat_us)},
    {"requeue_after", &period_value, GRID(rules.lease_s)},
    {"keep_finished", &period_value, GRID(keep_s)},
    {"keep_files", &time_value, GRID(keep_files_s)},
    {"send_quota", &size_value, GRID(send_quota_mib)},
    {"grant_lifetime", &time_value, GRID(grant_s)},
    {"hook", &command_value, GRID(hook)},
    {NULL},
};
_Static_assert(ARRAY_LEN(grid_settings) <= 32, "config.given_keys has a bit for each");

#define PARTITION(field) offsetof(struct partition, field)
static const struct setting partition_settings[] = {
    {"gpu_model", &models_value, PARTITION(gpu_model)},
    {"nodes", &nodes_value, PARTITION(nodes)},
    {"cpus_per_gpu", &limit_value, PARTITION(cpus_per_gpu)},
    {"mem_per_gpu", &size_value, PARTITION(mem_per_gpu_mib)},
    {"min_gpus", &count_value, PARTITION(min_gpus)},
    {"default_time", &period_value, PARTITION(default_time_s)},
    {"max_time", &period_value, PARTITION(max_time_s)},
    {"price", &price_value, PARTITION(price)},
    {NULL},
};

#define QOS(field) offsetof(struct qos, field)
static const struct setting qos_settings[] = {
    {"max_running_per_user", &limit_value, QOS(max_running_per_user)},
    {"max_submitted_per_user", &limit_value, QOS(max_submitted_per_user)},
    {"max_gpus_per_user", &limit_value, QOS(max_gpus_per_user)},
    {"max_gpus_per_job", &limit_value, QOS(max_gpus_per_job)},
    {"max_time", &period_value, QOS(max_time_s)},
    {"priority", &level_value, QOS(priority)},
    {"users", &names_value, QOS(users)},
    {NULL},
};

static const struct setting group_settings[] = {
    {"members", &names_value, offsetof(struct user_group, members)}, {NULL}};
static const struct setting user_settings[] = {
    {"share", &hundredths_value, offsetof(struct user_rule, share)}, {NULL}};

const struct section_kind section_kinds[KIND_COUNT] = {{"grid", grid_settings},
                                                       {"speed"},
                                                       {"alias"},
                                                       {"partition", partition_settings},
                                                       {"qos", qos_settings},
                                                       {"group", group_settings},
                                                       {"user", user_settings}};

void *section_fields(const struct config *config, const struct section *section)
{
    switch (section->kind - section_kinds) {
    case KIND_PARTITION:
        return &config->rules.partitions.items[section->index];
    case KIND_QOS:
        return &config->rules.qos.items[section->index];
    case KIND_GROUP:
        return &config->rules.groups.items[section->index];
    case KIND_USER:
        return &config->rules.users.items[section->index];
    default:
        return (struct config *)config;
    }
}
