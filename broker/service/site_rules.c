#include "broker/service/site_rules.h"

#include <string.h>

#include "base/log.h"
#include "broker/config/changes.h"
#include "broker/config/listing.h"
#include "broker/config/site_file.h"
#include "broker/db/members.h"
#include "broker/db/stored_rules.h"
#include "broker/service/files.h"

struct site_rules {
    char first_site[NAME_MAX_BYTES + 1]; /* empty until the grid has one */
    struct config given, defaults;
    struct config *own_file; /* the --config file as it was last read, or NULL for `given` */
    VEC(struct config *) from_store; /* the core points into these */
};

static void config_free(struct config *config)
{
    if (config)
        rules_free(&config->rules);
    free(config);
}

static struct config *keep(const struct config *config)
{
    return memcpy(xcalloc(1, sizeof(*config)), config, sizeof(*config));
}

static const struct config *own_file(const struct site_rules *all)
{
    return all->own_file ? all->own_file : &all->given;
}

static bool is_first(const struct broker *broker, const char *site)
{
    return strcmp(broker->site_rules->first_site, site) == 0;
}

struct naming site_rules_naming(const struct broker *broker, const char *site)
{
    return (struct naming){site, broker->site_rules->first_site};
}

static struct config **find_stored(struct site_rules *all, const char *site)
{
    VEC_EACH (config, all->from_store)
        if (strcmp((*config)->naming.site, site) == 0)
            return config;
    return NULL;
}

const struct config *site_rules_of(struct broker *broker, const char *site)
{
    struct site_rules *all = broker->site_rules;
    struct config **stored = find_stored(all, site);

    return stored ? *stored : is_first(broker, site) ? own_file(all) : &all->defaults;
}

const char *site_rules_origin(struct broker *broker, const char *site)
{
    const SiteRules *record = stored_rules_load(broker->store, &broker->arena, site);

    return record ? record->origin : "";
}

/* Returns a copy that borrows from the first site's rules, with the hook that is in force. */
static struct config with_own_hook(const struct broker *broker, const struct config *config)
{
    struct config copy = *config;

    copy.hook = own_file(broker->site_rules)->hook;
    return copy;
}

/* Makes `fresh` the site's stored rules in memory, or none if it is NULL, and tells the core. */
static void put_into_force(struct broker *broker, const char *site, struct config *fresh)
{
    struct site_rules *all = broker->site_rules;
    struct config **slot = find_stored(all, site), *old = slot ? *slot : NULL;

    if (slot)
        VEC_DROP(all->from_store, slot - all->from_store.items);
    if (fresh)
        VEC_PUSH(all->from_store, fresh);

    const struct config *config = site_rules_of(broker, site);

    core_set_site_rules(broker->core, site, &config->rules);
    if (is_first(broker, site)) {
        core_set_rules(broker->core, &config->rules);
        /* Peers learn these two settings only from the Welcome, so they must all connect again. */
        broker->must_reconnect_peers |= config->heartbeat_us != broker->config.heartbeat_us ||
                                        config->keep_s != broker->config.keep_s;
        broker->config = with_own_hook(broker, config);
        broker->prune_us = 0;
        files_set_rules(broker);
    }
    config_free(old);
}

/* Parses a text that has been accepted before. */
static struct config *parse_again(struct broker *broker, const char *site, const char *text)
{
    struct config config;
    struct error error;

    if (!config_parse((struct config_source){"its rules", text, site_rules_naming(broker, site)},
                      &config, &error))
        die("site %s: %s; " BROKER_REMEDY, site, error.text);
    return keep(&config);
}

/* Returns what a file of the first site means, without its comments, its layout and its hook. */
static const char *meaning_of(struct broker *broker, const struct config *config)
{
    return config_write(&broker->arena, config,
                        site_rules_naming(broker, broker->site_rules->first_site),
                        CONFIG_WITHOUT_HOOK);
}

/* A broker that is started without --config, as after a restore, keeps the stored rules. */
static bool own_file_has_changed(struct broker *broker, const SiteRules *record)
{
    const struct site_rules *all = broker->site_rules;
    struct config *then =
        parse_again(broker, all->first_site, blob_text(&broker->arena, record->overridden));
    bool has_changed =
        all->own_file && strcmp(meaning_of(broker, then), meaning_of(broker, all->own_file)) != 0;

    config_free(then);
    return has_changed;
}

static void open_site(struct broker *broker, const char *site)
{
    const SiteRules *record = stored_rules_load(broker->store, &broker->arena, site);

    if (record && is_first(broker, site) && own_file_has_changed(broker, record)) {
        log_line("the --config file has changed, so it replaces the rules from %s", record->origin);
        stored_rules_drop(broker->store, site);
        record = NULL;
    } else if (record && is_first(broker, site) && broker->config_path) {
        log_line("the rules are from %s; 'gpool admin reload' goes back to %s", record->origin,
                 broker->config_path);
    }
    if (record || is_first(broker, site))
        put_into_force(broker, site,
                       record ? parse_again(broker, site, blob_text(&broker->arena, record->text))
                              : NULL);
}

void site_rules_note_site(struct broker *broker)
{
    struct site_rules *all = broker->site_rules;
    const char *first = *all->first_site ? NULL : first_site_name(broker->store, &broker->arena);

    if (!first)
        return;
    snprintf(all->first_site, sizeof(all->first_site), "%s", first);
    core_set_first_site(broker->core, first);
    /* Only now can NAME@SITE be recognized as a name of the first site. */
    if (all->given.text)
        all->own_file = parse_again(broker, first, all->given.text);
    open_site(broker, all->first_site);
}

/* The copy keeps the meaning of each name, so it spells those of the first site with a suffix. */
static void copy_own_file(struct broker *broker, const char *site)
{
    const char *text = config_write(&broker->arena, own_file(broker->site_rules),
                                    site_rules_naming(broker, site), CONFIG_SITE_PART);

    if (!*text) {
        log_line(
            "site %s has its own rules from now on, and starts without limits or prices, since %s",
            site,
            broker->config_path ? "the --config file sets none"
                                : "the broker has no --config file");
        return;
    }
    stored_rules_save(broker->store, site, text,
                      "a copy of the file that held for all sites before the upgrade", "");
    log_line("site %s has its own rules from now on, which start as a copy of the --config file",
             site);
}

void site_rules_open(struct broker *broker)
{
    bool was_one_file = stored_rules_begin(broker->store);
    struct scan sites = scan_from(broker->store, TABLE_SITES, (struct key){0});

    broker->site_rules = xcalloc(1, sizeof(*broker->site_rules));
    broker->site_rules->given = broker->config;
    broker->site_rules->defaults = config_default();
    site_rules_note_site(broker);
    while (scan_next(&sites)) {
        const char *site = arena_strdup(&broker->arena, (const char *)sites.key.bytes);

        if (is_first(broker, site))
            continue;
        if (was_one_file)
            copy_own_file(broker, site);
        open_site(broker, site);
        arena_free(&broker->arena);
    }
    broker->must_reconnect_peers = false;
}

void site_rules_close(struct broker *broker)
{
    struct site_rules *all = broker->site_rules;

    broker->config = all->given;
    VEC_EACH (config, all->from_store)
        config_free(*config);
    VEC_FREE(all->from_store);
    config_free(all->own_file);
    free(all);
    broker->site_rules = NULL;
}

/* The old rules are about to be freed, so the changes must not borrow from them. */
static void compare(struct broker *broker, const struct config *old, const struct config *fresh,
                    Reloaded *out)
{
    Reloaded found = RELOADED__INIT;

    if (!out)
        return;
    config_compare(&broker->arena, old, fresh, &found);
    *out = *(Reloaded *)codec_clone(&broker->arena, &found);
}

bool site_rules_load(struct broker *broker, const char *site, struct rules_text file, Reloaded *out,
                     struct error *error)
{
    struct config fresh;

    if (!site_file_parse(file.name, file.text, site_rules_naming(broker, site), &fresh, error))
        return false;

    struct config old = with_own_hook(broker, site_rules_of(broker, site)),
                  effective = with_own_hook(broker, &fresh);

    compare(broker, &old, &effective, out);
    stored_rules_save(broker->store, site, fresh.text, file.origin,
                      is_first(broker, site) ? meaning_of(broker, own_file(broker->site_rules))
                                             : "");
    put_into_force(broker, site, keep(&fresh));
    return true;
}

bool site_rules_reload_config(struct broker *broker, Reloaded *out, struct error *error)
{
    struct site_rules *all = broker->site_rules;
    struct config fresh, *old_file = all->own_file;

    if (!config_load_for(broker->config_path, site_rules_naming(broker, all->first_site), &fresh,
                         error))
        return false;
    compare(broker, &broker->config, &fresh, out);
    stored_rules_drop(broker->store, all->first_site);
    all->own_file = keep(&fresh);
    put_into_force(broker, all->first_site, NULL);
    config_free(old_file);
    return true;
}

char *site_rules_export(struct broker *broker, struct arena *arena, const char *site)
{
    struct config config = *site_rules_of(broker, site);

    config.rules.currency = broker->config.rules.currency;
    return config_write(arena, &config, site_rules_naming(broker, site), CONFIG_WITHOUT_HOOK);
}
