#include "proto/model/names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/lists.h"

struct name_parts name_split(const char *full_name)
{
    size_t len = strcspn(full_name, "@");
    struct name_parts parts;

    snprintf(parts.name, sizeof(parts.name), "%.*s", (int)MIN(len, sizeof(parts.name)), full_name);
    snprintf(parts.site, sizeof(parts.site), "%s", full_name + len + (full_name[len] != '\0'));
    return parts;
}

bool text_is_full_name(const char *text)
{
    struct name_parts parts = name_split(text);

    return text_is_name(parts.name) && (!strchr(text, '@') || text_is_name(parts.site));
}

bool name_matches(const char *typed, const char *own_site, const char *name, const char *site)
{
    struct name_parts parts = name_split(typed);

    return strcmp(parts.name, name) == 0 && strcmp(*parts.site ? parts.site : own_site, site) == 0;
}

/* Rewrites a name in which the plain form means the site `from`, so that it means the site `to`. */
static struct name_text rebase(struct list_item name, const char *from, const char *to)
{
    const char *at = memchr(name.text, '@', name.len);
    size_t len = at ? (size_t)(at - name.text) : name.len;
    struct list_item site = at && len + 1 < name.len
                                ? (struct list_item){at + 1, name.len - len - 1}
                                : (struct list_item){from, strlen(from)};
    struct name_text out;
    char *end = mempcpy(out.text, name.text, MIN(len, NAME_MAX_BYTES));

    if (name.len && (site.len != strlen(to) || strncasecmp(site.text, to, site.len) != 0)) {
        *end++ = '@';
        end = mempcpy(end, site.text, MIN(site.len, NAME_MAX_BYTES));
    }
    *end = '\0';
    return out;
}

static struct name_text convert(const char *name, const char *from, const char *to)
{
    struct name_text same;

    if (*from && *to && strcmp(from, to) != 0)
        return rebase((struct list_item){name, strlen(name)}, from, to);
    snprintf(same.text, sizeof(same.text), "%s", name);
    return same;
}

bool node_list_has_at(const char *list, const char *name, const char *site, bool takes_plain)
{
    struct name_parts parts = name_split(name);
    char with_site[sizeof(parts)];

    if (takes_plain && node_list_has(list, parts.name))
        return true;
    if (!strchr(list, '@'))
        return false;
    snprintf(with_site, sizeof(with_site), "%s@%s", parts.name, site);
    return node_list_has(list, with_site);
}

struct name_text name_to_local(const char *full_name, const char *site, const char *first_site)
{
    return convert(full_name, first_site, site);
}

struct name_text name_to_grid(const char *local_name, const char *site, const char *first_site)
{
    return convert(local_name, site, first_site);
}

bool naming_changes_names(struct naming naming)
{
    return *naming.first_site && strcmp(naming.site, naming.first_site) != 0;
}

static char *rebase_list(struct arena *arena, const char *names, const char *from, const char *to)
{
    /* A listing has a single name in each of many rows, which needs no buffer. */
    if (!strpbrk(names, ", \t"))
        return arena_strdup(arena, rebase((struct list_item){names, strlen(names)}, from, to).text);

    struct buffer out = {0};
    const char *rest = names, *copied = names;

    for (struct list_item item; list_next(&rest, &item); copied = rest) {
        buffer_add(&out, copied, (size_t)(item.text - copied));
        buffer_add_text(&out, rebase(item, from, to).text);
    }

    char *list = arena_strdup(arena, buffer_text(&out));

    buffer_free(&out);
    return list;
}

char *names_to_local(struct arena *arena, struct naming naming, const char *full_names)
{
    return *full_names && naming_changes_names(naming)
               ? rebase_list(arena, full_names, naming.first_site, naming.site)
               : (char *)full_names;
}

char *names_typed_to_local(struct arena *arena, const char *own_site, const char *typed)
{
    return rebase_list(arena, typed, own_site, own_site);
}

/* Converts the name at `at` in `text`. Returns `text` itself unless that is the expected name. */
static char *convert_at(struct arena *arena, struct naming naming, const char *text, const char *at,
                        const char *name)
{
    size_t len = strlen(name);

    if (!len || !naming_changes_names(naming) || strncmp(at, name, len) != 0 ||
        (at[len] && !strchr(" ,;", at[len])))
        return (char *)text;
    return arena_printf(arena, "%.*s%s%s", (int)(at - text), text,
                        name_to_local(name, naming.site, naming.first_site).text, at + len);
}

/* Returns what follows `start` in the text, or NULL if the text starts otherwise. */
static const char *after(const char *text, const char *start)
{
    return text && text_starts_with(text, start) ? text + strlen(start) : NULL;
}

char *ended_by_to_local(struct arena *arena, struct naming naming, const char *ended_by)
{
    const char *node = after(ended_by, "node ");

    if (node)
        return convert_at(arena, naming, ended_by, node, node);
    return strchr(ended_by, ' ') ? (char *)ended_by : names_to_local(arena, naming, ended_by);
}

/*
 * A reason is stored once for all its readers. Those that the core writes have their names in fixed
 * places, so nothing else is touched, such as a file that has the name of a user.
 */
char *reason_to_local(struct arena *arena, struct naming naming, const char *reason,
                      const char *ended_by, const char *node)
{
    static const char *const before_actor[] = {"cancelled by ", "requeued by ",
                                               " was declared lost by ", " was revoked by "};
    const char *past_node = after(after(reason, "node "), node);
    const char *preemptor = after(reason, "preempted by job ");
    const char *actor =
        preemptor ? after(preemptor + strspn(preemptor, "0123456789"), " of ") : NULL;

    for (size_t i = 0; !actor && i < ARRAY_LEN(before_actor); i++)
        actor = after(past_node ? past_node : reason, before_actor[i]);
    if (actor)
        reason = convert_at(arena, naming, reason, actor, ended_by);
    return past_node ? convert_at(arena, naming, reason, after(reason, "node "), node)
                     : (char *)reason;
}
