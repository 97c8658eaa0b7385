/* A tab's rows as the user has filtered and sorted them, and the row that is chosen. */
#pragma once

#include "base/parse/units.h"
#include "tools/console/tab.h"

enum {
    TYPED_BYTES = 200
};

struct listing {
    const struct tab *tab;
    char filter[TYPED_BYTES];
    int sort_column; /* counts from 1; 0 keeps the tab's own order */
    bool is_reversed;
    /* Set this after a change to the filter, the order or the view. */
    bool is_stale;
    VEC(size_t) items; /* for each row, the number of the tab's item that it shows */
    /* The chosen row, the chosen cell of the map in that row, and the first row on the screen. */
    size_t chosen, map_cell, top;
    /* A row that the user has moved to or acted on stays chosen while other rows come and go. */
    bool is_pinned;
    uint64_t chosen_identity;
    /* When the pinned row last disappeared, so that another became the chosen one. */
    int64_t row_gone_us;
    /*
     * The widest cell seen in each column. Columns never shrink, so scrolling does not shift them.
     */
    int widths[TAB_MOST_COLUMNS];
};

struct value_text {
    char text[256];
};

void listing_free(struct listing *listing);
/* Filters and sorts the rows if the listing is stale. Call it before the functions below. */
void listing_refresh(struct listing *listing, const struct view *view);
void listing_choose(struct listing *listing, const struct view *view, size_t row);
/* Chooses the first row from `from` on that matches, wrapping around. False if none does. */
bool listing_search(struct listing *listing, const struct view *view, const char *words,
                    size_t from);
/* Returns the chosen cell of the map, limited to the cells that the chosen row has. */
size_t listing_map_cell(const struct listing *listing, const struct view *view);
struct subject listing_subject(const struct listing *listing, const struct view *view);

/* Formats a value. The result may point into `buffer`. */
const char *listing_value_text(struct value value, struct value_text *buffer);
const char *listing_column_name(const struct column *column);
