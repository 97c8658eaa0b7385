#include "broker/config/site_file.h"

#include <string.h>

#include "base/lists.h"
#include "broker/config/listing.h"
#include "proto/model/rules_file.h"

enum {
    MOST_GROUPS = 1000,
    /* These three count the names in all sections together. */
    MOST_MEMBERS = 10000,
    MOST_QOS_USERS = 500,
    MOST_NODE_ITEMS = 1000
};

static size_t count_names(const char *list)
{
    size_t count = 0;

    for (struct list_item item; list_next(&list, &item);)
        count++;
    return count;
}

/* Counts the names, and each further range within a name's brackets. */
static size_t count_node_items(const char *list)
{
    size_t count = 0;

    for (struct list_item item; list_next(&list, &item); count++)
        for (size_t i = 0; i < item.len; i++)
            count += item.text[i] == ',';
    return count;
}

static bool lists_fit(const struct rules *rules, struct error *error)
{
    size_t qos_users = 0, members = 0, node_items = 0;

    VEC_EACH (qos, rules->qos)
        qos_users += count_names(qos->users);
    VEC_EACH (group, rules->groups)
        members += count_names(group->members);
    VEC_EACH (partition, rules->partitions)
        node_items += count_node_items(partition->nodes);
    if (qos_users > MOST_QOS_USERS)
        return FAIL(error,
                    "the QoS can list %d users in all, and these list %zu; put them in groups",
                    MOST_QOS_USERS, qos_users);
    if (members > MOST_MEMBERS)
        return FAIL(error, "the groups can have %d members in all, and these have %zu",
                    MOST_MEMBERS, members);
    return node_items <= MOST_NODE_ITEMS ||
           FAIL(error,
                "the partitions can list %d nodes or ranges in all, and these list %zu; write "
                "ranges like gpu[1-500]",
                MOST_NODE_ITEMS, node_items);
}

bool site_file_parse(const char *name, blob text, struct naming naming, struct config *config,
                     struct error *error)
{
    if (text.len > RULES_FILE_MOST_BYTES)
        return FAIL(error, "%s is larger than the limit of %d KiB", name,
                    RULES_FILE_MOST_BYTES / 1024);
    if (blob_has_nul(text))
        return FAIL(error, "%s is not plain text; save it as UTF-8", name);

    struct arena arena = {0};
    bool is_parsed = config_parse(
        (struct config_source){name, blob_text(&arena, text), naming, MOST_GROUPS}, config, error);

    arena_free(&arena);
    if (!is_parsed || lists_fit(&config->rules, error))
        return is_parsed;
    rules_free(&config->rules);
    return FAIL(error, "%s: %s", name, error->text);
}

char *site_file_rename(struct arena *arena, blob text, const char *old_name, const char *new_name,
                       bool *has_prices, struct error *error)
{
    struct config config;

    /* Reading it as a first site's file makes all of the site's own names plain. */
    if (!site_file_parse("the site's rules", text, (struct naming){old_name, old_name}, &config,
                         error))
        return NULL;

    char *renamed =
        config_write(arena, &config, (struct naming){new_name, new_name}, CONFIG_WITHOUT_HOOK);
    bool is_priced = false;

    VEC_EACH (partition, config.rules.partitions)
        is_priced |= partition->price != 0;
    if (has_prices)
        *has_prices = is_priced;
    rules_free(&config.rules);
    return renamed;
}
