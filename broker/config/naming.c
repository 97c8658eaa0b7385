#include "broker/config/naming.h"

#include <string.h>

#include "base/buffer.h"
#include "base/lists.h"

bool naming_is_of_first_site(struct naming naming)
{
    return strcmp(naming.site, naming.first_site) == 0;
}

/*
 * Respells names for a reader to whom a plain name is one of the site `to`, where it was one of
 * `from`. A name that is one of the `keywords` gets the suffix of `to`, so that it stays a name.
 */
static char *translate(struct arena *arena, const char *names, const char *from, const char *to,
                       const char *keywords)
{
    struct buffer out = {0};
    const char *rest = names, *copied = names;

    for (struct list_item item; *to && list_next(&rest, &item); copied = rest) {
        const char *at = memchr(item.text + 1, '@', item.len - 1);
        struct list_item name = {item.text, at ? (size_t)(at - item.text) : item.len};
        struct list_item site = {name.text + name.len + 1, item.len - name.len - 1};

        if (!at || list_item_is(site, from))
            site = (struct list_item){from, strlen(from)};

        bool needs_site = !list_item_is(site, to);
        const char *words = keywords;

        for (struct list_item word; list_next(&words, &word);)
            needs_site |= word.len == name.len && strncasecmp(word.text, name.text, name.len) == 0;
        buffer_add(&out, copied, (size_t)(name.text + name.len - copied));
        if (needs_site)
            buffer_printf(&out, "@%.*s", (int)site.len, site.text);
    }
    buffer_add_text(&out, copied);

    char *translated = arena_strdup(arena, buffer_text(&out));

    buffer_free(&out);
    return translated;
}

char *names_for_grid(struct arena *arena, struct naming naming, const char *names)
{
    return translate(arena, names, naming.site, naming.first_site, "");
}

char *names_for_file(struct arena *arena, struct naming naming, const char *names)
{
    return translate(arena, names, naming.first_site, naming.site, "all everyone");
}

char *names_without_own_site(struct arena *arena, struct naming naming, const char *names)
{
    char *plain = translate(arena, names, naming.site, naming.site, "");

    /* In an alias, that word would mean every node. */
    return strcasecmp(plain, "any") == 0 ? arena_strdup(arena, names) : plain;
}
