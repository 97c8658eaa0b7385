#include "broker/core/model/rules.h"

#include <string.h>
#include <strings.h>

#include "base/lists.h"

enum {
    UNKNOWN_SPEED = 50,
    MIG_CARD_SLICES = 7
};

/* These are rough guesses for training, good enough to rank models. They are not measurements. */
static const struct speed_rule usual_speeds[] = {
    {"b200", 400},    {"h200", 240}, {"h100", 220},    {"h800", 220},    {"rtx 5090", 120},
    {"a100", 100},    {"a800", 100}, {"l40s", 95},     {"rtx 4090", 85}, {"rtx 6000 ada", 85},
    {"l40", 70},      {"a6000", 55}, {"a40", 50},      {"rtx 3090", 50}, {"v100", 40},
    {"a10", 40},      {"l4", 30},    {"rtx 2080", 25}, {"p100", 15},     {"t4", 15},
    {"gtx 1080", 12}, {"k80", 5},
};

const char *const alias_kind_names[ALIAS_KINDS] = {"partition", "qos", "feature"};

const struct rules rules_none = {
    .preempt_grace_s = USUAL_PREEMPT_GRACE_S, .currency = "", .default_qos = ""};

void rules_free(struct rules *rules)
{
    VEC_FREE(rules->partitions);
    VEC_FREE(rules->qos);
    VEC_FREE(rules->groups);
    VEC_FREE(rules->users);
    VEC_FREE(rules->aliases);
    arena_free(&rules->arena);
}

static uint32_t speed_in(const struct speed_rule *table, size_t count, const char *model)
{
    for (size_t i = 0; i < count; i++)
        if (gpu_model_matches(table[i].model, model))
            return table[i].speed;
    return 0;
}

uint32_t rules_speed(const struct rules *rules, const char *model)
{
    uint32_t speed = speed_in(rules->speeds, rules->speed_count, model);

    if (!speed)
        speed = speed_in(usual_speeds, ARRAY_LEN(usual_speeds), model);
    if (!speed)
        speed = UNKNOWN_SPEED;

    uint32_t slices = gpu_model_mig_slices(model);

    return slices ? MAX(speed * slices / MIG_CARD_SLICES, 1) : speed;
}

bool rules_knows_speed(const struct rules *rules, const char *model)
{
    return speed_in(rules->speeds, rules->speed_count, model) ||
           speed_in(usual_speeds, ARRAY_LEN(usual_speeds), model);
}

const struct partition *rules_partition(const struct rules *rules, const char *name)
{
    VEC_EACH (partition, rules->partitions)
        if (strcasecmp(partition->name, name) == 0)
            return partition;
    return NULL;
}

const struct qos *rules_qos(const struct rules *rules, const char *name)
{
    VEC_EACH (qos, rules->qos)
        if (strcasecmp(qos->name, name) == 0)
            return qos;
    return NULL;
}

const struct qos *rules_qos_at(const struct rules *rules, size_t index)
{
    static const struct qos none = {"", ""};

    return index < rules->qos.len ? &rules->qos.items[index] : &none;
}

const struct qos *rules_qos_for(const struct rules *rules, const char *name)
{
    const char *meaning = *name ? rules_alias(rules, ALIAS_QOS, name) : NULL;
    const struct qos *qos = *name ? rules_qos(rules, meaning ? meaning : name) : NULL;

    qos = qos ? qos : rules_qos(rules, rules->default_qos);
    return qos ? qos : rules_qos_at(rules, MOST_QOS);
}

uint32_t qos_most_running(const struct qos *qos)
{
    uint32_t running = qos->max_running_per_user, submitted = qos->max_submitted_per_user;

    return running && submitted ? MIN(running, submitted) : MAX(running, submitted);
}

const struct user_group *rules_group(const struct rules *rules, const char *name)
{
    VEC_EACH (group, rules->groups)
        if (strcasecmp(group->name, name) == 0)
            return group;
    return NULL;
}

const char *rules_alias(const struct rules *rules, enum alias_kind kind, const char *name)
{
    VEC_EACH (alias, rules->aliases)
        if (alias->kind == kind && strcasecmp(alias->name, name) == 0)
            return alias->meaning;
    return NULL;
}

uint64_t rules_partitions_of(const struct rules *rules, const char *node, const char *model)
{
    uint64_t bits = 0;

    VEC_EACH (partition, rules->partitions)
        if ((model ? gpu_model_matches(partition->gpu_model, model) : !*partition->gpu_model) &&
            (!*partition->nodes || node_list_has(partition->nodes, node)))
            bits |= UINT64_C(1) << (partition - rules->partitions.items);
    return bits;
}

/* A user with a group's name counts as a member, since both would have the same account anyway. */
bool group_has_member(const struct user_group *group, const char *user)
{
    return strcasecmp(group->name, user) == 0 || list_has(group->members, user);
}

bool groups_list_admits(const user_groups *groups, const char *list, const char *user)
{
    VEC_EACH (group, *groups)
        if (group_has_member(group, user) && list_has(list, group->name))
            return true;
    return list_has(list, user);
}

static bool has_plain_name(const char *full_name, const char *name)
{
    size_t length = strcspn(full_name, "@");

    return strncasecmp(full_name, name, length) == 0 && !name[length];
}

const char *groups_named_account(const user_groups *groups, const char *user, const char *name)
{
    VEC_EACH (group, *groups)
        if (strcasecmp(group->name, name) == 0 && group_has_member(group, user))
            return group->name;
    if (strcasecmp(name, user) == 0)
        return user;
    VEC_EACH (group, *groups)
        if (has_plain_name(group->name, name) && group_has_member(group, user))
            return group->name;
    return has_plain_name(user, name) ? user : NULL;
}

const char *groups_account(const user_groups *groups, const char *user, const char *named)
{
    const char *chosen = *named ? groups_named_account(groups, user, named) : NULL;

    if (chosen)
        return chosen;
    VEC_EACH (group, *groups)
        if (group_has_member(group, user))
            return group->name;
    return user;
}

bool rules_list_admits(const struct rules *rules, const char *list, const char *user)
{
    return groups_list_admits(&rules->groups, list, user);
}

const char *rules_account(const struct rules *rules, const char *user, const char *named)
{
    return groups_account(&rules->groups, user, named);
}

uint32_t rules_share(const struct rules *rules, const char *user)
{
    VEC_EACH (rule, rules->users)
        if (strcasecmp(rule->name, user) == 0)
            return rule->share;
    return USUAL_SHARE;
}
