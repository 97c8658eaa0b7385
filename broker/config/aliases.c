#include "broker/config/aliases.h"

#include <strings.h>

#include "base/lists.h"

enum {
    MOST_ALIASES = 256
};

bool aliases_open(const char *heading, size_t *kind, struct error *error)
{
    for (*kind = 0; *kind < ALIAS_KINDS; ++*kind)
        if (strcasecmp(heading, alias_kind_names[*kind]) == 0)
            return true;
    return FAIL(error, "write [alias partition], [alias qos] or [alias feature]");
}

bool aliases_add(struct rules *rules, enum alias_kind kind, const char *name, const char *meaning,
                 struct error *error)
{
    if (!text_is_name(name))
        return FAIL(error, "that cannot be an alias; " NAME_RULE);
    if (rules_alias(rules, kind, name))
        return FAIL(error, "it has a meaning already; give all of it on one line");
    if (rules->aliases.len == MOST_ALIASES)
        return FAIL(error, "there can be %d aliases", MOST_ALIASES);
    if (!*meaning || !text_fits(meaning, GPU_MODEL_MAX_BYTES))
        return FAIL(error, "write what it means in up to %d bytes, or 'any'", GPU_MODEL_MAX_BYTES);
    if (kind == ALIAS_FEATURE && !node_list_validate(meaning, error))
        return false;
    VEC_PUSH(rules->aliases, (struct alias){kind, arena_strdup(&rules->arena, name),
                                            strcasecmp(meaning, "any") == 0
                                                ? ""
                                                : arena_strdup(&rules->arena, meaning)});
    return true;
}

bool aliases_complete(const struct rules *rules, const char **key, struct error *error)
{
    VEC_EACH (alias, rules->aliases) {
        *key = alias->name;
        if ((alias->kind == ALIAS_PARTITION && rules_partition(rules, alias->name)) ||
            (alias->kind == ALIAS_QOS && rules_qos(rules, alias->name)))
            return FAIL(error, "there is a [%s %s], so it cannot be an alias too",
                        alias_kind_names[alias->kind], alias->name);
        if (alias->kind == ALIAS_QOS && *alias->meaning && !rules_qos(rules, alias->meaning))
            return FAIL(error, "there is no [qos %s]", alias->meaning);
    }
    return true;
}
