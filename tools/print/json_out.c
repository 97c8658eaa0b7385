#include "tools/print/json_out.h"

#include <stdio.h>

#include "base/text.h"

/* 16 digits are enough for a Unix time with microseconds, and too few to show rounding noise. */
#define FORMAT (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16))

json_t *json_text_or_null(const char *text)
{
    char *copy = xstrdup(text);

    text_repair(copy);

    json_t *value = *copy ? json_string(copy) : json_null();

    free(copy);
    return value;
}

void json_set(json_t *object, const char *name, json_t *value)
{
    json_object_set_new_nocheck(object, name, value);
}

static void print(json_t *value, size_t layout)
{
    char *text = json_dumps(value, FORMAT | layout);

    fputs(text ? text : "null", stdout);
    free(text);
    json_decref(value);
}

void json_print(json_t *value)
{
    print(value, JSON_INDENT(2));
    putchar('\n');
}

void json_add_to(struct buffer *out, json_t *value)
{
    char *text = json_dumps(value, FORMAT | JSON_COMPACT);

    buffer_add_text(out, text ? text : "null");
    free(text);
    json_decref(value);
}

void json_print_item(size_t position, json_t *value)
{
    fputs(position ? ",\n  " : "[\n  ", stdout);
    print(value, 0);
}

void json_end_list(size_t count)
{
    puts(count ? "\n]" : "[]");
}
