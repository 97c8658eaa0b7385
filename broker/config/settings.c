#include "broker/config/settings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "broker/config/aliases.h"
#include "broker/config/ini_file.h"
#include "broker/config/values.h"
#include "proto/model/names.h"

enum {
    LEAST_HEARTBEATS_PER_LEASE = 6
};

struct setting {
    const char *key;
    value_reader *read;
    size_t offset;
};

#define GRID(field) offsetof(struct config, field)
static const struct setting grid_settings[] = {
    {"policy", read_policy, GRID(rules)},
    {"ordinal_ties", read_ties, GRID(rules.ties_by_submission)},
    {"patience", read_period_us, GRID(rules.patience_us)},
    {"placement", read_placement, GRID(rules)},
    {"backfill", read_backfill, GRID(rules.backfill)},
    {"ageing", read_time, GRID(rules.ageing_s)},
    {"half_life", read_time, GRID(rules.half_life_s)},
    {"currency", read_currency, GRID(rules.currency)},
    {"prepaid", read_switch, GRID(rules.prepaid)},
    {"default_qos", read_text, GRID(rules.default_qos)},
    {"preempt_grace", read_time, GRID(rules.preempt_grace_s)},
    {"idle_warning", read_period, GRID(rules.idle_warning_s)},
    {"idle_end", read_period, GRID(rules.idle_end_s)},
    {"heartbeat", read_heartbeat, GRID(heartbeat_us)},
    {"requeue_after", read_period, GRID(rules.lease_s)},
    {"keep_finished", read_period, GRID(keep_s)},
    {"keep_files", read_time, GRID(keep_files_s)},
    {"send_quota", read_size, GRID(send_quota_mib)},
    {"grant_lifetime", read_time, GRID(grant_s)},
    {"hook", read_command, GRID(hook)},
    {NULL},
};

#define PARTITION(field) offsetof(struct partition, field)
static const struct setting partition_settings[] = {
    {"gpu_model", read_models, PARTITION(gpu_model)},
    {"nodes", read_nodes, PARTITION(nodes)},
    {"cpus_per_gpu", read_limit, PARTITION(cpus_per_gpu)},
    {"mem_per_gpu", read_size, PARTITION(mem_per_gpu_mib)},
    {"min_gpus", read_count, PARTITION(min_gpus)},
    {"default_time", read_period, PARTITION(default_time_s)},
    {"max_time", read_period, PARTITION(max_time_s)},
    {"price", read_price, PARTITION(price)},
    {NULL},
};

#define QOS(field) offsetof(struct qos, field)
static const struct setting qos_settings[] = {
    {"max_running_per_user", read_limit, QOS(max_running_per_user)},
    {"max_submitted_per_user", read_limit, QOS(max_submitted_per_user)},
    {"max_gpus_per_user", read_limit, QOS(max_gpus_per_user)},
    {"max_gpus_per_job", read_limit, QOS(max_gpus_per_job)},
    {"max_time", read_period, QOS(max_time_s)},
    {"priority", read_level, QOS(priority)},
    {"users", read_names, QOS(users)},
    {NULL},
};

static const struct setting group_settings[] = {
    {"members", read_names, offsetof(struct user_group, members)}, {NULL}};
static const struct setting user_settings[] = {
    {"share", read_hundredths, offsetof(struct user_rule, share)}, {NULL}};

enum {
    KIND_GRID,
    KIND_SPEED,
    KIND_ALIAS,
    KIND_PARTITION,
    KIND_QOS,
    KIND_GROUP,
    KIND_USER,
    KIND_COUNT
};

static const struct section_kind {
    const char *name;
    const struct setting *settings;
} kinds[KIND_COUNT] = {{"grid", grid_settings},
                       {"speed"},
                       {"alias"},
                       {"partition", partition_settings},
                       {"qos", qos_settings},
                       {"group", group_settings},
                       {"user", user_settings}};

/* Sets `index` to that of the item with this name, which is added if there is none. */
#define FIND_OR_ADD(vec, index, ...)                                                               \
    do {                                                                                           \
        while ((index) < (vec).len && strcasecmp((vec).items[index].name, name) != 0)              \
            (index)++;                                                                             \
        if ((index) == (vec).len)                                                                  \
            VEC_PUSH(vec, __VA_ARGS__);                                                            \
    } while (0)

static bool open_named(struct rules *rules, char *name, struct section *section,
                       struct error *error)
{
    if (!(section->kind >= &kinds[KIND_GROUP] ? text_is_full_name : text_is_name)(name))
        return FAIL(error, "write [%s NAME], and for the name " NAME_RULE, section->kind->name);
    /*
     * The ledger keeps a group's account under this name, so it must not vary with the case in
     * which the file spells it.
     */
    for (char *at = name; section->kind == &kinds[KIND_GROUP] && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (section->kind == &kinds[KIND_PARTITION])
        FIND_OR_ADD(rules->partitions, section->index, (struct partition){name, "", ""});
    else if (section->kind == &kinds[KIND_QOS])
        FIND_OR_ADD(rules->qos, section->index, (struct qos){name, ""});
    else if (section->kind == &kinds[KIND_GROUP])
        FIND_OR_ADD(rules->groups, section->index, (struct user_group){name, ""});
    else
        FIND_OR_ADD(rules->users, section->index, (struct user_rule){name, USUAL_SHARE});
    return (rules->partitions.len <= MOST_PARTITIONS && rules->qos.len <= MOST_QOS) ||
           FAIL(error, "there can be %d partitions and %d QoS", MOST_PARTITIONS, MOST_QOS);
}

bool section_open(struct config *config, char *heading, struct section *section,
                  struct error *error)
{
    char *rest = setting_bare(heading);
    const char *word = strsep(&rest, " \t");
    char *name = arena_strdup(&config->rules.arena, rest ? setting_bare(rest) : "");

    *section = (struct section){0};
    for (const struct section_kind *kind = kinds; kind < kinds + KIND_COUNT; kind++) {
        if (strcasecmp(word, kind->name) != 0)
            continue;
        section->kind = kind;
        if (kind == &kinds[KIND_ALIAS])
            return aliases_open(name, &section->index, error);
        if (kind >= &kinds[KIND_PARTITION])
            return open_named(&config->rules, name, section, error);
        return !*name || FAIL(error, "[%s] takes no name", kind->name);
    }
    for (const struct section_kind *kind = kinds; kind < kinds + KIND_COUNT; kind++)
        if (text_resembles(word, kind->name))
            return FAIL(error, "unknown section '%s'; did you mean '%s'?", word, kind->name);
    return FAIL(
        error, "unknown section '%s'; there are grid, partition, qos, group, user, alias and speed",
        word);
}

static bool set_speed(struct rules *rules, const char *model, const char *text, struct error *error)
{
    struct speed_rule rule;

    if (!read_hundredths((struct value){NULL, text, &rule.speed}, error) ||
        rule.speed > 100 * REFERENCE_SPEED)
        return FAIL(error, "'%s' is not a speed; write from 0.01 to 100, where an A100 is 1", text);
    if (rules->speed_count == MOST_SPEED_RULES || strlen(model) > GPU_MODEL_MAX_BYTES)
        return FAIL(error, "there can be %d speeds, for models of up to %d bytes", MOST_SPEED_RULES,
                    GPU_MODEL_MAX_BYTES);
    snprintf(rule.model, sizeof(rule.model), "%s", model);
    rules->speeds[rules->speed_count++] = rule;
    return true;
}

/* Explains an unknown key, and returns false. */
static bool refuse_key(const struct section_kind *own, const char *key, struct error *error)
{
    for (const struct setting *each = own->settings; each->key; each++)
        if (text_resembles(key, each->key))
            return FAIL(error, "unknown key; did you mean '%s'?", each->key);
    for (const struct section_kind *kind = kinds; kind < kinds + KIND_COUNT; kind++)
        for (const struct setting *each = kind->settings; each && each->key; each++)
            if (strcasecmp(key, each->key) == 0)
                return FAIL(error, "that key belongs in a [%s] section", kind->name);
    error_set(error, "unknown key; [%s] takes", own->name);
    for (const struct setting *each = own->settings; each->key; each++)
        error_set(error, "%s%s %s", error->text, each == own->settings ? "" : ",", each->key);
    return false;
}

/* Returns the struct that the offsets of the section's settings refer to. */
static void *holder_of(struct config *config, const struct section *section)
{
    switch (section->kind - kinds) {
    case KIND_PARTITION:
        return &config->rules.partitions.items[section->index];
    case KIND_QOS:
        return &config->rules.qos.items[section->index];
    case KIND_GROUP:
        return &config->rules.groups.items[section->index];
    case KIND_USER:
        return &config->rules.users.items[section->index];
    default:
        return config;
    }
}

static bool times_agree(struct config *config, const struct section *section, struct error *error)
{
    const struct partition *partition = holder_of(config, section);

    return section->kind != &kinds[KIND_PARTITION] || !partition->max_time_s ||
           partition->default_time_s <= partition->max_time_s ||
           FAIL(error, "the default_time of partition %s is longer than its max_time",
                partition->name);
}

bool section_set(struct config *config, const struct section *section, const char *key,
                 const char *value, struct error *error)
{
    if (!section->kind)
        return FAIL(error, "put [grid] on a line above it");
    if (section->kind == &kinds[KIND_SPEED])
        return set_speed(&config->rules, key, value, error);
    if (section->kind == &kinds[KIND_ALIAS])
        return aliases_add(&config->rules, (enum alias_kind)section->index, key, value, error);
    for (const struct setting *each = section->kind->settings; each->key; each++)
        if (strcasecmp(key, each->key) == 0)
            return each->read((struct value){&config->rules.arena, value,
                                             (char *)holder_of(config, section) + each->offset},
                              error) &&
                   times_agree(config, section, error);
    return refuse_key(section->kind, key, error);
}

bool settings_complete(struct config *config, const char **key, struct error *error)
{
    struct rules *rules = &config->rules;

    /* A shorter lease could run out even while the connection is healthy. */
    if (rules->lease_s)
        rules->lease_s = MAX(rules->lease_s, LEAST_HEARTBEATS_PER_LEASE *
                                                 (uint32_t)(config->heartbeat_us / SECOND_US));
    *key = "default_qos";
    if (*rules->default_qos && !rules_qos(rules, rules->default_qos))
        return FAIL(error, "there is no [qos %s]", rules->default_qos);
    if (!*rules->default_qos)
        rules->default_qos = rules_qos(rules, "default") ? "default" : "normal";
    *key = "idle_end";
    if (rules->idle_end_s && !rules->idle_warning_s)
        rules->idle_warning_s = MAX(rules->idle_end_s / 2, 1);
    if (rules->idle_end_s && rules->idle_end_s < rules->idle_warning_s)
        return FAIL(error, "it must not come before idle_warning");

    VEC_EACH (partition, rules->partitions) {
        if (!*partition->gpu_model && !*partition->nodes)
            partition->gpu_model = partition->name;
        if (strcasecmp(partition->nodes, "all") == 0)
            partition->nodes = "";
    }
    VEC_EACH (qos, rules->qos)
        if (list_has("all everyone", qos->users) && !rules_group(rules, qos->users))
            qos->users = "";
    return aliases_complete(rules, key, error);
}
