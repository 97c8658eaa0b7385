/* A topic's rows as somebody has filtered and sorted them, and the one that they chose. */
#pragma once

#include "base/parse/units.h"
#include "tools/console/tab.h"

enum {
    TYPED_BYTES = 200
};

struct listing {
    const struct tab *tab;
    char filter[TYPED_BYTES];
    int sort_column; /* from 1; 0 keeps the topic's own order */
    bool is_reversed;
    bool is_stale; /* set it after a change to the above, or to the view */
    VEC(size_t) items;
    size_t chosen, map_cell, top;
    /* A row that was moved to, or acted on, stays chosen while others come and go. */
    bool is_pinned;
    uint64_t chosen_identity;
    int64_t row_gone_us;          /* when that row last went, and another took its place */
    int widths[TAB_MOST_COLUMNS]; /* of the widest cells seen, so that scrolling is steady */
};

struct value_text {
    char text[256];
};

void listing_free(struct listing *listing);
/* Needed before all that follows. Does nothing unless it is stale. */
void listing_refresh(struct listing *listing, const struct view *view);
void listing_choose(struct listing *listing, const struct view *view, size_t row);
/* Chooses the first row that matches, from `from` on and around the end. */
bool listing_search(struct listing *listing, const struct view *view, const char *words,
                    size_t from);
/* Within the chosen row. */
size_t listing_map_cell(const struct listing *listing, const struct view *view);
struct subject listing_subject(const struct listing *listing, const struct view *view);

/* May use `room`. */
const char *listing_value_text(struct value value, struct value_text *buffer);
const char *listing_column_name(const struct column *column);
