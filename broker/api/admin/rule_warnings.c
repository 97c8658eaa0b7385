#include "broker/api/admin/rule_warnings.h"

#include <inttypes.h>
#include <string.h>

#include "base/lists.h"
#include "base/parse/units.h"
#include "broker/config/keys.h"
#include "broker/db/members.h"
#include "broker/service/site_rules.h"
#include "proto/model/names.h"

enum {
    MOST_WARNINGS = 50
};

typedef VEC(const char *) name_list;

struct review {
    struct broker *broker;
    struct arena *arena;
    const char *site;
    const struct config *config;
    struct naming naming;
    name_list users;  /* the full names of the grid's users, sorted without case */
    name_list groups; /* those of the site's rules, sorted likewise */
    name_list sites;  /* all of the grid's */
    name_list nodes;  /* the full names of this site's nodes */
    name_list models; /* those of this site's GPUs, each once */
    name_list grid_models;
    Reloaded *out;
    size_t warning_count;
};

PRINTF_LIKE(2) static void warn(struct review *review, const char *format, ...)
{
    struct error line;

    if (review->warning_count++ >= MOST_WARNINGS)
        return;
    FORMAT_INTO(line.text, format);
    review->out->warnings[review->out->n_warnings++] = arena_strdup(review->arena, line.text);
}

static int compare_names(const void *a, const void *b)
{
    return strcasecmp(*(char *const *)a, *(char *const *)b);
}

static void sort_names(name_list *names)
{
    if (names->len)
        qsort((void *)names->items, names->len, sizeof(char *), compare_names);
}

static bool has_name(const name_list *sorted, const char *name)
{
    return sorted->len && bsearch((const void *)&name, (const void *)sorted->items, sorted->len,
                                  sizeof(char *), compare_names);
}

static void collect_names(struct review *review)
{
    struct store *store = review->broker->store;

    for (struct scan at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        VEC_PUSH(review->sites, arena_strdup(review->arena, (const char *)at.key.bytes));
    for (struct scan at = scan_prefix(store, TABLE_NAMES, key_of_text("user")); scan_next(&at);) {
        struct arena scratch = {0};
        const Principal *user = member_by_transport_key(store, &scratch, at.value.data);

        if (user && user->status != MEMBER_STATUS__MEMBER_STATUS_REVOKED)
            VEC_PUSH(review->users, arena_strdup(review->arena, member_name(user)));
        arena_free(&scratch);
    }
    VEC_EACH (group, review->config->rules.groups)
        VEC_PUSH(review->groups, group->name);
    sort_names(&review->users);
    sort_names(&review->groups);
}

static void add_models(name_list *models, const Inventory *inventory)
{
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        bool is_known = false;

        VEC_EACH (known, *models)
            is_known |= strcmp(*known, inventory->gpus[i]->model) == 0;
        if (!is_known)
            VEC_PUSH(*models, inventory->gpus[i]->model);
    }
}

static void collect_nodes(struct review *review)
{
    for (const struct node *node = NULL; (node = core_node_after(review->broker->core, node));) {
        if (node->record->revoked)
            continue;
        add_models(&review->grid_models, node->inventory);
        if (strcmp(node->site->name, review->site) != 0)
            continue;
        VEC_PUSH(review->nodes, node->name);
        add_models(&review->models, node->inventory);
    }
}

/* Returns a name of the grid as the site's file spells it. */
static const char *spelt(struct review *review, const char *name)
{
    return names_for_file(review->arena, review->naming, name);
}

static const char *site_of(struct review *review, const char *full_name)
{
    const char *at = strchr(full_name, '@');

    return at ? at + 1 : review->naming.first_site;
}

/* Returns false, with a warning, if the name is of a site that the grid does not have. */
static bool check_site(struct review *review, const char *place, const char *name)
{
    VEC_EACH (site, review->sites)
        if (strcasecmp(*site, site_of(review, name)) == 0)
            return true;
    warn(review, "%s: the grid has no site %s, so '%s' matches nobody", place,
         site_of(review, name), spelt(review, name));
    return false;
}

/* Returns the user or group that may have been meant: the same name elsewhere, or a typo. */
static const char *suggestion(struct review *review, const char *name, bool takes_groups)
{
    struct name_parts typed = name_split(name);
    const char *similar = NULL;

    VEC_EACH (user, review->users) {
        struct name_parts parts = name_split(*user);

        if (strcasecmp(parts.name, typed.name) == 0)
            return *user;
        if (!similar && strcasecmp(site_of(review, *user), review->site) == 0 &&
            text_resembles(typed.name, parts.name))
            similar = *user;
    }
    VEC_EACH (group, review->config->rules.groups)
        if (takes_groups && !similar && text_resembles(typed.name, name_split(group->name).name))
            similar = group->name;
    return similar;
}

static void check_users(struct review *review, const char *place, const char *list,
                        bool takes_groups)
{
    for (struct list_item item; list_next(&list, &item);) {
        const char *name = arena_copy(review->arena, item.text, item.len);

        if (has_name(&review->users, name))
            continue;

        bool is_group = has_name(&review->groups, name);

        if ((is_group && takes_groups) || !check_site(review, place, name))
            continue;

        const char *meant =
            review->warning_count < MOST_WARNINGS ? suggestion(review, name, takes_groups) : NULL;

        if (is_group)
            warn(review, "%s: '%s' is a group, and only a user's name counts here", place,
                 spelt(review, name));
        else if (rules_group(core_site_rules(review->broker->core, site_of(review, name)), name))
            warn(review,
                 "%s: '%s' is a group in the rules of site %s, and counts only there; list its "
                 "members here",
                 place, spelt(review, name), site_of(review, name));
        else
            warn(review, "%s: site %s has no user%s '%s'%s", place, site_of(review, name),
                 takes_groups ? " or group" : "", name_split(name).name,
                 meant ? arena_printf(review->arena, "; did you mean '%s'?", spelt(review, meant))
                       : "");
    }
}

static void check_people(struct review *review)
{
    const struct rules *rules = &review->config->rules;

    VEC_EACH (qos, rules->qos)
        check_users(review, arena_printf(review->arena, "[qos %s] users", qos->name), qos->users,
                    true);
    VEC_EACH (group, rules->groups) {
        const char *place = arena_printf(review->arena, "[group %s]", spelt(review, group->name));

        if (check_site(review, place, group->name) && !*group->members &&
            !has_name(&review->users, group->name))
            warn(review, "%s has no members", place);
        check_users(review, arena_printf(review->arena, "%s members", place), group->members,
                    false);
    }
    VEC_EACH (user, rules->users)
        if (naming_is_of_first_site(review->naming))
            check_users(review, arena_printf(review->arena, "[user %s]", user->name), user->name,
                        false);
}

static bool has_model(const name_list *models, const char *wanted)
{
    VEC_EACH (model, *models)
        if (gpu_model_matches(wanted, *model))
            return true;
    return false;
}

static uint64_t count_nodes(const struct review *review, const char *item)
{
    uint64_t count = 0;

    VEC_EACH (node, review->nodes)
        count += node_list_has(item, *node);
    return count;
}

/* Returns the next of the comma-separated words, which may have blanks in them, or NULL. */
static const char *next_word(char **rest)
{
    for (char *word; (word = strsep(rest, ","));)
        if (*(word = text_trim(word)))
            return word;
    return NULL;
}

static void check_partition(struct review *review, const struct partition *partition, size_t index)
{
    size_t warnings_before = review->warning_count;
    char *models = arena_strdup(review->arena, partition->gpu_model);
    const char *nodes = partition->nodes;

    for (const char *model; (model = next_word(&models));)
        if (!has_model(&review->models, model))
            warn(review, "[partition %s]: site %s has no GPU of the model '%s'%s", partition->name,
                 review->site, model,
                 partition->gpu_model == partition->name ? "; set gpu_model or nodes" : "");
    for (struct list_item each; list_next(&nodes, &each);) {
        const char *item = arena_copy(review->arena, each.text, each.len);
        uint64_t found = count_nodes(review, item), listed = node_list_size(item);

        if (!found)
            warn(review, "[partition %s] nodes: site %s has no node '%s'%s", partition->name,
                 review->site, spelt(review, item),
                 strcasecmp(site_of(review, item), review->site) != 0
                     ? ", and its rules hold only on its own nodes"
                     : "");
        else if (found < listed)
            warn(review,
                 "[partition %s] nodes: site %s has only %" PRIu64 " of the %" PRIu64 " nodes '%s'",
                 partition->name, review->site, found, listed, spelt(review, item));
    }
    if (review->warning_count == warnings_before && *partition->gpu_model &&
        !core_partition_gpus(review->broker->core, review->site, index))
        warn(review,
             "[partition %s] is empty, since none of its nodes has a working GPU of its model",
             partition->name);
}

static void check_alias(struct review *review, const struct alias *alias)
{
    char *words = arena_strdup(review->arena, alias->meaning);
    const char *features = alias->meaning;

    for (const char *word; alias->kind == ALIAS_PARTITION && (word = next_word(&words));)
        if (!rules_partition(&review->config->rules, word) &&
            strcasecmp(word, ANY_PARTITION) != 0 && !has_model(&review->models, word))
            warn(review, "[alias partition] %s: site %s has no partition or GPU model '%s'",
                 alias->name, review->site, word);
    for (struct list_item item; alias->kind == ALIAS_FEATURE && list_next(&features, &item);) {
        const char *word = arena_copy(review->arena, item.text, item.len);

        if (!has_model(&review->models, word) &&
            !count_nodes(review, names_for_grid(review->arena, review->naming, word)))
            warn(review, "[alias feature] %s: site %s has no node or GPU model '%s'", alias->name,
                 review->site, word);
    }
}

static void check_hardware(struct review *review)
{
    const struct rules *rules = &review->config->rules;

    if (!review->nodes.len) {
        if (rules->partitions.len)
            warn(review, "site %s has no nodes yet, so its partitions are empty", review->site);
        return;
    }
    VEC_EACH (partition, rules->partitions)
        check_partition(review, partition, (size_t)(partition - rules->partitions.items));
    VEC_EACH (alias, rules->aliases)
        check_alias(review, alias);
}

/* A hook is never compared, since the first site's command may hold a secret. */
static bool is_as_in_grid(const struct review *review, const struct setting *setting)
{
    const char *own = (const char *)review->config, *grids = (const char *)&review->broker->config;

    return setting->type != &command_value &&
           strcasecmp(setting->type->write(review->arena, own + setting->offset),
                      setting->type->write(review->arena, grids + setting->offset)) == 0;
}

/* Another site's file may have been a whole grid's, so these settings are no error in it. */
static void check_grid_settings(struct review *review)
{
    const struct config *config = review->config;
    const struct setting *settings = section_kinds[KIND_GRID].settings;
    const char *names = "", *currency = review->broker->config.rules.currency;

    for (size_t i = 0; settings[i].key; i++)
        if (settings[i].is_grid_wide && config->given_keys >> i & 1 &&
            !is_as_in_grid(review, &settings[i]))
            names = arena_printf(review->arena, "%s, %s", names, settings[i].key);
    names = arena_printf(review->arena, "%s%s%s", names, config->rules.users.len ? ", [user]" : "",
                         config->rules.speed_count ? ", [speed]" : "");
    if (*names)
        warn(review, "only the first site, %s, can set these, so they have no effect here: %s",
             review->naming.first_site, names + strlen(", "));
    if (*config->rules.currency && strcasecmp(config->rules.currency, currency) != 0)
        warn(review, "the prices count in the grid's currency, %s, and not in %s",
             *currency ? currency : "which has no name", config->rules.currency);
}

static void check_first_site(struct review *review)
{
    const char *hook = review->config->hook, *in_force = review->broker->config.hook;

    if (hook && (!in_force || strcmp(hook, in_force) != 0))
        warn(review,
             "the hook has no effect here, since it runs on the broker's machine; put it in "
             "the broker's --config file, and run 'gpool admin reload' without a file");
    for (size_t i = 0; i < review->config->rules.speed_count; i++)
        if (!has_model(&review->grid_models, review->config->rules.speeds[i].model))
            warn(review, "[speed]: the grid has no GPU of the model '%s'",
                 review->config->rules.speeds[i].model);
}

void rule_warnings_find(const struct request *request, Reloaded *out)
{
    struct broker *broker = request->broker;
    const char *site = request->session->principal->site;
    const char *of_core = core_rules_warning(broker->core, site, request->arena);
    struct review review = {broker,
                            request->arena,
                            site,
                            site_rules_of(broker, site),
                            site_rules_naming(broker, site),
                            .out = out};

    out->warnings = ARENA_ARRAY(request->arena, char *, MOST_WARNINGS + 1);
    collect_names(&review);
    collect_nodes(&review);
    if (*of_core)
        warn(&review, "%s", of_core);
    (naming_is_of_first_site(review.naming) ? check_first_site : check_grid_settings)(&review);
    check_hardware(&review);
    check_people(&review);
    if (review.warning_count > MOST_WARNINGS)
        out->warnings[out->n_warnings++] = arena_printf(request->arena, "and %zu more like these",
                                                        review.warning_count - MOST_WARNINGS);
    session_charge_rows(request->session, review.users.len);
    VEC_FREE(review.users);
    VEC_FREE(review.groups);
    VEC_FREE(review.sites);
    VEC_FREE(review.nodes);
    VEC_FREE(review.models);
    VEC_FREE(review.grid_models);
}
