#include "base/lists.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
enum {
    MOST_DIGITS = 9
};

bool list_next(const char **rest, struct list_item *item)
{
    const char *at = *rest + strspn(*rest, ", \t");

    item->text = at;
    for (bool inside = false; *at && (inside || !strchr(", \t", *at)); at++)
        inside = *at == '[' || (inside && *at != ']');
    item->len = (size_t)(at - item->text);
    *rest = at;
    return item->len > 0;
}

void list_write_choice(char *list, size_t size, size_t index, size_t count, const char *name)
{
    const char *separator = !index ? "" : index + 1 < count ? ", " : " or ";
    size_t used = index ? strlen(list) : 0;

    snprintf(list + used, size - used, "%s%s", separator, name);
}

bool list_item_is(struct list_item item, const char *name)
{
    return strlen(name) == item.len && strncasecmp(item.text, name, item.len) == 0;
}

bool list_has(const char *list, const char *name)
{
    for (struct list_item item; list_next(&list, &item);)
        if (list_item_is(item, name))
            return true;
    return false;
}

struct range {
    long first, last;
    int width;
};

/*
 * Reads a range like "3" or "01-12" that follows the bracket or comma at `at`. Returns the address
 * of the comma or bracket that ends it, or NULL if it is malformed.
 */
static const char *read_range(const char *at, struct range *range)
{
    for (int end = 0; end < 2; end++) {
        at += 1 + strspn(at + 1, " ");

        size_t digits = strspn(at, DIGITS);

        if (!digits || digits > MOST_DIGITS)
            return NULL;
        range->last = strtol(at, NULL, 10);
        if (!end)
            *range = (struct range){range->last, range->last, (int)digits};
        at += digits + strspn(at + digits, " ");
        if (*at != '-')
            break;
    }
    return (*at == ',' || *at == ']') && range->first <= range->last ? at : NULL;
}

static bool item_matches(struct list_item item, const char *name)
{
    const char *at = memchr(item.text, '[', item.len), *close = memchr(item.text, ']', item.len);
    struct range range;

    if (!at || !close)
        return list_item_is(item, name);

    size_t before = (size_t)(at - item.text), after = item.len - (size_t)(close + 1 - item.text),
           len = strlen(name);
    char written[16];

    if (len <= before + after || strncasecmp(name, item.text, before) != 0 ||
        strncasecmp(name + len - after, close + 1, after) != 0 ||
        len - before - after > MOST_DIGITS)
        return false;

    struct list_item middle = {name + before, len - before - after};

    snprintf(written, sizeof(written), "%.*s", (int)middle.len, middle.text);

    long number = strtol(written, NULL, 10);

    while (*at != ']' && (at = read_range(at, &range))) {
        snprintf(written, sizeof(written), "%0*ld", range.width, number);
        if (number >= range.first && number <= range.last && list_item_is(middle, written))
            return true;
    }
    return false;
}

bool node_list_has(const char *list, const char *name)
{
    for (struct list_item item; list_next(&list, &item);)
        if (item_matches(item, name))
            return true;
    return false;
}

bool node_list_validate(const char *list, struct error *error)
{
    for (struct list_item item; list_next(&list, &item);) {
        const char *end = item.text + item.len, *at = item.text;
        struct range range;
        int brackets = 0;

        for (; at < end; at++) {
            if (*at == '[' && !brackets++)
                while (at && *at != ']')
                    at = read_range(at, &range);
            else if (!isalnum((unsigned char)*at) && !strchr("._-@", *at))
                at = NULL;
            if (!at)
                return FAIL(error,
                            "'%.*s' is not understood; write nodes like gpu1,gpu2 or gpu[1-5,8]",
                            (int)item.len, item.text);
        }
    }
    return true;
}

uint64_t node_list_size(const char *list)
{
    uint64_t size = 0;
    struct range range;

    for (struct list_item item; list_next(&list, &item);) {
        const char *at = memchr(item.text, '[', item.len);

        size += !at;
        while (at && *at != ']' && (at = read_range(at, &range)))
            size += (uint64_t)(range.last - range.first + 1);
    }
    return size;
}

void node_list_print(const char *list)
{
    struct range range;

    for (struct list_item item; list_next(&list, &item);) {
        const char *open = memchr(item.text, '[', item.len),
                   *close = memchr(item.text, ']', item.len);

        if (!open || !close)
            printf("%.*s\n", (int)item.len, item.text);
        for (const char *at = open; at && close && at != close && (at = read_range(at, &range));)
            for (long number = range.first; number <= range.last; number++)
                printf("%.*s%0*ld%.*s\n", (int)(open - item.text), item.text, range.width, number,
                       (int)(item.text + item.len - close - 1), close + 1);
    }
}
