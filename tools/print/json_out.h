/* JSON on standard output. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* null for the empty string. Invalid UTF-8 is mended. */
json_t *json_text_or_null(const char *text);

/* These take the value over. A list is printed an item at a time, so that it may be long. */
void json_set(json_t *object, const char *name, json_t *value);
void json_print(json_t *value);
void json_add_to(struct buffer *out, json_t *value);
void json_print_item(size_t position, json_t *value);
void json_end_list(size_t count);
