#include "broker/config/settings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "broker/config/aliases.h"
#include "broker/config/ini_file.h"
#include "proto/model/names.h"

enum {
    LEAST_HEARTBEATS_PER_LEASE = 6
};

/* Sets `index` to that of the item with this name, which is added if there is none. */
#define FIND_OR_ADD(vec, index, ...)                                                               \
    do {                                                                                           \
        while ((index) < (vec).len && strcasecmp((vec).items[index].name, name) != 0)              \
            (index)++;                                                                             \
        if ((index) == (vec).len)                                                                  \
            VEC_PUSH(vec, __VA_ARGS__);                                                            \
    } while (0)

static bool open_named(struct config *config, char *name, struct section *section,
                       struct error *error)
{
    struct rules *rules = &config->rules;

    if (!(section->kind >= &section_kinds[KIND_GROUP] ? text_is_full_name : text_is_name)(name))
        return FAIL(error, "write [%s NAME], and for the name " NAME_RULE, section->kind->name);
    /*
     * The ledger keeps a group's account under this name, so it must not vary with the case in
     * which the file spells it.
     */
    for (char *at = name; section->kind == &section_kinds[KIND_GROUP] && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (section->kind >= &section_kinds[KIND_GROUP])
        name = names_for_grid(&rules->arena, config->naming, name);
    if (section->kind == &section_kinds[KIND_PARTITION])
        FIND_OR_ADD(rules->partitions, section->index, (struct partition){name, "", ""});
    else if (section->kind == &section_kinds[KIND_QOS])
        FIND_OR_ADD(rules->qos, section->index, (struct qos){name, ""});
    else if (section->kind == &section_kinds[KIND_GROUP])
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
    for (const struct section_kind *kind = section_kinds; kind < section_kinds + KIND_COUNT;
         kind++) {
        if (strcasecmp(word, kind->name) != 0)
            continue;
        section->kind = kind;
        if (kind == &section_kinds[KIND_ALIAS])
            return aliases_open(name, &section->index, error);
        if (kind >= &section_kinds[KIND_PARTITION])
            return open_named(config, name, section, error);
        return !*name || FAIL(error, "[%s] takes no name", kind->name);
    }
    for (const struct section_kind *kind = section_kinds; kind < section_kinds + KIND_COUNT; kind++)
        if (text_resembles(word, kind->name))
            return FAIL(error, "unknown section '%s'; did you mean '%s'?", word, kind->name);
    return FAIL(
        error, "unknown section '%s'; there are grid, partition, qos, group, user, alias and speed",
        word);
}

static bool set_speed(struct rules *rules, const char *model, const char *text, struct error *error)
{
    struct speed_rule rule;

    if (!hundredths_value.read((struct value){NULL, text, &rule.speed}, error) ||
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
    for (const struct section_kind *kind = section_kinds; kind < section_kinds + KIND_COUNT; kind++)
        for (const struct setting *each = kind->settings; each && each->key; each++)
            if (strcasecmp(key, each->key) == 0)
                return FAIL(error, "that key belongs in a [%s] section", kind->name);
    error_set(error, "unknown key; [%s] takes", own->name);
    for (const struct setting *each = own->settings; each->key; each++)
        error_set(error, "%s%s %s", error->text, each == own->settings ? "" : ",", each->key);
    return false;
}

static bool times_agree(struct config *config, const struct section *section, struct error *error)
{
    const struct partition *partition = section_fields(config, section);

    return section->kind != &section_kinds[KIND_PARTITION] || !partition->max_time_s ||
           partition->default_time_s <= partition->max_time_s ||
           FAIL(error, "the default_time of partition %s is longer than its max_time",
                partition->name);
}

bool section_set(struct config *config, const struct section *section, const char *key,
                 const char *value, struct error *error)
{
    if (!section->kind)
        return FAIL(error, "put [grid] on a line above it");
    if (section->kind == &section_kinds[KIND_SPEED])
        return set_speed(&config->rules, key, value, error);
    if (section->kind == &section_kinds[KIND_ALIAS])
        return aliases_add(&config->rules, (enum alias_kind)section->index, key, value, error);
    for (const struct setting *each = section->kind->settings; each->key; each++) {
        if (strcasecmp(key, each->key) != 0)
            continue;
        if (section->kind == &section_kinds[KIND_GRID])
            config->given_keys |= UINT32_C(1) << (each - section->kind->settings);
        return each->type->read(
                   (struct value){&config->rules.arena, value,
                                  (char *)section_fields(config, section) + each->offset},
                   error) &&
               times_agree(config, section, error);
    }
    return refuse_key(section->kind, key, error);
}

/* Brings the lists of users, groups and nodes into the grid's spelling. */
static void translate_lists(struct config *config)
{
    struct rules *rules = &config->rules;

    VEC_EACH (partition, rules->partitions)
        partition->nodes = names_for_grid(&rules->arena, config->naming, partition->nodes);
    VEC_EACH (qos, rules->qos)
        qos->users = names_for_grid(&rules->arena, config->naming, qos->users);
    VEC_EACH (group, rules->groups)
        group->members = names_for_grid(&rules->arena, config->naming, group->members);
    /* A feature's plain names may be GPU models, and they match a node of any site as they are. */
    VEC_EACH (alias, rules->aliases)
        if (alias->kind == ALIAS_FEATURE)
            alias->meaning = names_without_own_site(&rules->arena, config->naming, alias->meaning);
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
        if (list_has("all everyone", qos->users) &&
            !rules_group(rules, names_for_grid(&rules->arena, config->naming, qos->users)))
            qos->users = "";
    translate_lists(config);
    return aliases_complete(rules, key, error);
}
