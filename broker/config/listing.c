#include "broker/config/listing.h"

#include <ini.h>
#include <string.h>

#include "base/buffer.h"
#include "base/lists.h"
#include "broker/config/keys.h"

enum {
    LINE_COLUMNS = 100,
    LINE_MOST_BYTES = INI_MAX_LINE - 2
};

struct lister {
    struct arena *arena;
    const struct config *config;
    struct naming naming;
    enum config_part part;
    struct config_listing listing;
};

static void add(struct lister *lister, const char *section, const char *key, const char *value)
{
    VEC_PUSH(lister->listing.entries, (struct config_entry){section, key, value, ""});
}

/* Separates the names by one comma, so that two spellings of a list compare equal. */
static const char *tidy_names(struct lister *lister, const char *names)
{
    struct buffer text = {0};

    for (struct list_item item; list_next(&names, &item);)
        buffer_printf(&text, "%s%.*s", text.len ? ", " : "", (int)item.len, item.text);
    names = names_for_file(lister->arena, lister->naming, buffer_text(&text));
    buffer_free(&text);
    return names;
}

/* `defaults` is a struct of the same type as the section's, in which nothing has been set. */
static void add_settings(struct lister *lister, const char *heading, struct section section,
                         const void *defaults)
{
    const char *fields = section_fields(lister->config, &section);

    for (const struct setting *each = section.kind->settings; each->key; each++) {
        const struct value_type *type = each->type;
        const char *value = type->write(lister->arena, fields + each->offset);
        const char *usual = type->write(lister->arena, (const char *)defaults + each->offset);

        if (strcmp(value, usual) == 0 || (each->is_grid_wide && lister->part == CONFIG_SITE_PART) ||
            (type == &command_value && lister->part != CONFIG_WHOLE))
            continue;
        VEC_PUSH(lister->listing.entries,
                 (struct config_entry){heading, each->key,
                                       type->has_names ? tidy_names(lister, value) : value, usual,
                                       type->has_names});
    }
}

/* Returns the section's heading. */
static const char *add_named(struct lister *lister, int kind, size_t index, const char *name,
                             const void *defaults)
{
    const char *heading = arena_printf(
        lister->arena, "%s %s", section_kinds[kind].name,
        kind >= KIND_GROUP ? names_for_file(lister->arena, lister->naming, name) : name);

    add(lister, heading, "", "");
    add_settings(lister, heading, (struct section){&section_kinds[kind], index}, defaults);
    return heading;
}

static void add_site_sections(struct lister *lister)
{
    const struct rules *rules = &lister->config->rules;

    for (size_t i = 0; i < rules->partitions.len; i++) {
        const struct partition *partition = &rules->partitions.items[i];
        const char *heading =
            add_named(lister, KIND_PARTITION, i, partition->name, &(struct partition){"", "", ""});

        /* With neither key, its name would be taken for a model. */
        if (!*partition->gpu_model && !*partition->nodes)
            add(lister, heading, "nodes", "all");
    }
    for (size_t i = 0; i < rules->qos.len; i++)
        add_named(lister, KIND_QOS, i, rules->qos.items[i].name, &(struct qos){"", ""});
    for (size_t i = 0; i < rules->groups.len; i++)
        add_named(lister, KIND_GROUP, i, rules->groups.items[i].name, &(struct user_group){"", ""});
    for (enum alias_kind kind = 0; kind < ALIAS_KINDS; kind++)
        VEC_EACH (alias, rules->aliases)
            if (alias->kind == kind)
                add(lister, arena_printf(lister->arena, "alias %s", alias_kind_names[kind]),
                    alias->name, *alias->meaning ? alias->meaning : "any");
}

struct config_listing config_list(struct arena *arena, const struct config *config,
                                  struct naming naming, enum config_part part)
{
    const struct rules *rules = &config->rules;
    const struct config defaults = config_default();
    struct lister lister = {arena, config, naming, part};

    add_settings(&lister, "grid", (struct section){&section_kinds[KIND_GRID]}, &defaults);
    add_site_sections(&lister);
    if (part == CONFIG_SITE_PART)
        return lister.listing;
    for (size_t i = 0; i < rules->users.len; i++)
        add_named(&lister, KIND_USER, i, rules->users.items[i].name,
                  &(struct user_rule){"", USUAL_SHARE});
    for (size_t i = 0; i < rules->speed_count; i++)
        add(&lister, "speed", rules->speeds[i].model,
            hundredths_value.write(arena, &rules->speeds[i].speed));
    return lister.listing;
}

/* Repeats the key on as many lines as the list needs. */
static void write_names(struct buffer *out, const char *key, const char *names)
{
    size_t line_len = 0;

    for (struct list_item item; list_next(&names, &item);) {
        size_t before = out->len;

        /*
         * The item once fitted on a line, so it is too long only with the suffix of another site.
         * It then matches no node of this site, and neither does a dash.
         */
        if (strlen(key) + 1 + item.len > LINE_MOST_BYTES)
            item = (struct list_item){"-", 1};
        if (line_len && line_len + item.len + 2 <= LINE_COLUMNS) {
            buffer_add_text(out, ", ");
        } else {
            buffer_printf(out, "%s%s%s", line_len ? "\n" : "", key,
                          item.len < LINE_COLUMNS ? " = " : "=");
            line_len = 0;
        }
        buffer_add(out, item.text, item.len);
        line_len += out->len - before;
    }
    buffer_add_text(out, line_len ? "\n" : "");
}

char *config_write(struct arena *arena, const struct config *config, struct naming naming,
                   enum config_part part)
{
    struct config_listing listing = config_list(arena, config, naming, part);
    struct buffer out = {0};
    const char *section = "";

    VEC_EACH (entry, listing.entries) {
        const char *quote = strpbrk(entry->value, "#;") ? "\"" : "";

        if (strcmp(section, entry->section) != 0)
            buffer_printf(&out, "%s[%s]\n", out.len ? "\n" : "", entry->section);
        section = entry->section;
        /* A list of only commas matches nobody, which is not the same as having no list. */
        if (entry->has_names && !*entry->value)
            buffer_printf(&out, "%s = ,\n", entry->key);
        else if (entry->has_names)
            write_names(&out, entry->key, entry->value);
        else if (*entry->key)
            buffer_printf(&out, "%s = %s%s%s\n", entry->key, quote, entry->value, quote);
    }

    char *text = arena_strdup(arena, buffer_text(&out));

    buffer_free(&out);
    VEC_FREE(listing.entries);
    return text;
}
