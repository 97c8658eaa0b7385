/*
 * Finds where a site's rules mention a name, without going through their lists each time. That
 * matters to whoever asks about every user of a large site.
 */
#pragma once

#include "broker/core/query.h"

/* A name in a group's heading or members, or in the users of a QoS. */
struct mention {
    const char *name;
    const struct user_group *group; /* one of these two is NULL */
    const struct qos *qos;
};

struct mentions {
    const struct mention *items;
    size_t len;
};

/* Returns all mentions, sorted by name. They borrow from the rules. */
struct mentions name_index_make(struct arena *arena, const struct rules *rules);
/* Returns those of one name, in any case: its groups in the order of the file, and then its QoS. */
struct mentions name_index_find(struct mentions index, const char *name);
