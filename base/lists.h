/*
 * Lists of names as people write them, separated by commas or blanks. A node list may also have
 * items like gpu[1-5,08], each of which stands for several names.
 */
#pragma once

#include "base/error.h"

struct list_item {
    const char *text; /* not followed by a NUL */
    size_t len;
};

/*
 * Takes the next item off `*rest`, or returns false at the end. A comma in brackets does not split.
 */
bool list_next(const char **rest, struct list_item *item);
/*
 * Writes the name at `index`, of `count` in all, into a list like "a, b or c" for a message. Call
 * it for each index in order, with a `list` that has room for all of them.
 */
void list_write_choice(char *list, size_t size, size_t index, size_t count, const char *name);
bool list_item_is(struct list_item item, const char *name);
/* Returns whether the list has this name, ignoring case. */
bool list_has(const char *list, const char *name);
/* Like list_has, but expands the brackets of a node list. */
bool node_list_has(const char *list, const char *name);
bool node_list_validate(const char *list, struct error *error);
/* Returns how many names a valid node list expands to. */
uint64_t node_list_size(const char *list);
/* Prints each name of a valid node list on a line of its own. */
void node_list_print(const char *list);
