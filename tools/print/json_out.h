/* Builds JSON values with jansson, and prints them on standard output. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Returns null for the empty string. Invalid UTF-8 is repaired. */
json_t *json_text_or_null(const char *text);

/* These take ownership of `value`. */
void json_set(json_t *object, const char *name, json_t *value);
void json_print(json_t *value);
void json_add_to(struct buffer *out, json_t *value);
/* These print a list an item at a time, so that a long list is never held in memory. */
void json_print_item(size_t position, json_t *value);
void json_end_list(size_t count);
