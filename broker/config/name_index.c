#include "broker/config/name_index.h"

#include <strings.h>

#include "base/lists.h"

typedef VEC(struct mention) mention_list;

static void add_names(struct arena *arena, mention_list *all, const char *list,
                      struct mention place)
{
    for (struct list_item item; list_next(&list, &item);) {
        place.name = arena_copy(arena, item.text, item.len);
        VEC_PUSH(*all, place);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcasecmp(((const struct mention *)a)->name, ((const struct mention *)b)->name);
}

static int compare_mentions(const void *a, const void *b)
{
    const struct mention *one = a, *other = b;
    int order = compare_names(a, b);

    if (order || !one->group || !other->group)
        return order ? order : !one->group - !other->group;
    return (one->group > other->group) - (one->group < other->group);
}

struct mentions name_index_make(struct arena *arena, const struct rules *rules)
{
    mention_list all = {0};
    struct mentions index = {0};

    VEC_EACH (group, rules->groups) {
        VEC_PUSH(all, (struct mention){group->name, group});
        add_names(arena, &all, group->members, (struct mention){.group = group});
    }
    VEC_EACH (qos, rules->qos)
        add_names(arena, &all, qos->users, (struct mention){.qos = qos});
    if (all.len) {
        qsort(all.items, all.len, sizeof(*all.items), compare_mentions);
        index =
            (struct mentions){arena_copy(arena, all.items, all.len * sizeof(*all.items)), all.len};
    }
    VEC_FREE(all);
    return index;
}

struct mentions name_index_find(struct mentions index, const char *name)
{
    const struct mention *found = index.len ? bsearch(&(struct mention){name}, index.items,
                                                      index.len, sizeof(*found), compare_names)
                                            : NULL;
    const struct mention *first = found, *last = found;

    if (!found)
        return (struct mentions){0};
    while (first > index.items && compare_names(first - 1, found) == 0)
        first--;
    while (last + 1 < index.items + index.len && compare_names(last + 1, found) == 0)
        last++;
    return (struct mentions){first, (size_t)(last + 1 - first)};
}
