/* Lists the downloaded outputs of each job, and finds the jobs whose outputs collide. */
#pragma once

#include "proto/files/paths.h"

struct output_entry {
    const char *path;
    bool is_folder;
    uint64_t bytes;
};

struct output_list {
    const char *source; /* the folder that holds the files; NULL if nothing was downloaded */
    VEC(struct output_entry) entries; /* a folder comes before what is in it */
    bool collides;
};

/* Fills the list with the entries of its `source` that the patterns match. */
bool output_list_read(struct output_list *list, struct arena *arena, struct patterns patterns,
                      struct error *error);
/* Whether the pattern matches anything in the list. */
bool output_list_matches(const struct output_list *list, blob pattern);
/*
 * Sets `collides` in each list that shares a path with another one, unless that is a folder in
 * both. Contents do not count, so that the same sweep always comes back in the same layout.
 */
void output_lists_compare(struct output_list *const *lists, size_t count);
