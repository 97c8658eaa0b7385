#include "broker/config/changes.h"

#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "broker/config/listing.h"

/* One of the two files, with its entries in their own order and sorted for looking them up. */
struct side {
    struct config_listing listing;
    struct config_entry *sorted;
};

static int compare_entries(const void *a, const void *b)
{
    const struct config_entry *one = a, *other = b;
    int order = strcasecmp(one->section, other->section);

    return order ? order : strcasecmp(one->key, other->key);
}

static struct side side_of(struct arena *arena, const struct config *config, struct naming naming)
{
    struct side side = {config_list(
        arena, config, naming, naming_is_of_first_site(naming) ? CONFIG_WHOLE : CONFIG_SITE_PART)};
    size_t count = side.listing.entries.len;

    side.sorted = ARENA_ARRAY(arena, struct config_entry, count);
    for (size_t i = 0; i < count; i++)
        side.sorted[i] = side.listing.entries.items[i];
    qsort(side.sorted, count, sizeof(*side.sorted), compare_entries);
    return side;
}

static const struct config_entry *find(const struct side *side, const char *section,
                                       const char *key)
{
    return bsearch(&(struct config_entry){section, key}, side->sorted, side->listing.entries.len,
                   sizeof(*side->sorted), compare_entries);
}

/* Returns the value that the entry's key has on a side which does not set it. */
static const char *value_when_unset(const struct side *side, const struct config_entry *entry)
{
    bool has_section = strcmp(entry->section, "grid") == 0 || find(side, entry->section, "");

    return has_section ? entry->default_value : "";
}

static void add_change(struct arena *arena, Reloaded *out, const char *section, const char *key,
                       const char *old_value, const char *new_value)
{
    ARENA_NEW(arena, RuleChange, change, RULE_CHANGE__INIT);

    change->section = (char *)section;
    change->key = (char *)key;
    change->old_value = (char *)old_value;
    change->new_value = (char *)new_value;
    out->changes[out->n_changes++] = change;
}

static int compare_changes(const void *a, const void *b)
{
    const RuleChange *one = *(RuleChange *const *)a, *other = *(RuleChange *const *)b;

    return compare_entries(&(struct config_entry){one->section, one->key},
                           &(struct config_entry){other->section, other->key});
}

/* Lists the names of the sections of one kind that both sides have, in the order of the first. */
static const char *order_of(struct arena *arena, const struct side *side, const struct side *other,
                            const char *kind)
{
    struct buffer text = {0};

    VEC_EACH (entry, side->listing.entries)
        if (!*entry->key && text_starts_with(entry->section, kind) &&
            find(other, entry->section, ""))
            buffer_printf(&text, "%s%s", text.len ? ", " : "", entry->section + strlen(kind) + 1);

    const char *order = arena_strdup(arena, buffer_text(&text));

    buffer_free(&text);
    return order;
}

void config_compare(struct arena *arena, const struct config *old, const struct config *new,
                    Reloaded *out)
{
    /* The first that suits a job gives it its price, or pays for it. */
    static const char *const ordered_kinds[] = {"partition", "group"};
    struct side before = side_of(arena, old, new->naming), after = side_of(arena, new, new->naming);

    out->changes = ARENA_ARRAY(arena, RuleChange *,
                               before.listing.entries.len + after.listing.entries.len +
                                   ARRAY_LEN(ordered_kinds));
    VEC_EACH (entry, after.listing.entries) {
        const struct config_entry *was = find(&before, entry->section, entry->key);

        if (!was || strcmp(was->value, entry->value) != 0)
            add_change(arena, out, entry->section, entry->key,
                       was ? was->value : value_when_unset(&before, entry),
                       *entry->key ? entry->value : entry->section);
    }
    VEC_EACH (entry, before.listing.entries)
        if (!find(&after, entry->section, entry->key))
            add_change(arena, out, entry->section, entry->key,
                       *entry->key ? entry->value : entry->section,
                       value_when_unset(&after, entry));
    for (size_t i = 0; i < ARRAY_LEN(ordered_kinds); i++) {
        const char *was = order_of(arena, &before, &after, ordered_kinds[i]),
                   *is = order_of(arena, &after, &before, ordered_kinds[i]);

        if (strcasecmp(was, is) != 0)
            add_change(arena, out, ordered_kinds[i], "order", was, is);
    }
    qsort((void *)out->changes, out->n_changes, sizeof(RuleChange *), compare_changes);
    VEC_FREE(before.listing.entries);
    VEC_FREE(after.listing.entries);
}
