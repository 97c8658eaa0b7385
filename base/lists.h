/* Lists of names as people write them, with commas or blanks between. */
#pragma once

#include "base/error.h"

struct list_item {
    const char *text; /* not terminated */
    size_t len;
};

/* Takes the next item off `*rest`. Commas in brackets do not split. */
bool list_next(const char **rest, struct list_item *item);
bool list_item_is(struct list_item item, const char *name);
/* Whether an item is this name, in any case. */
bool list_has(const char *list, const char *name);
/* The same, where an item like gpu[1-5,08] stands for several. */
bool node_list_has(const char *list, const char *name);
bool node_list_validate(const char *list, struct error *error);
/* How many names a valid one spells out. */
uint64_t node_list_size(const char *list);
/* Prints each of them on a line. */
void node_list_print(const char *list);
