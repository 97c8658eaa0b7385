/*
 * What one of the console's tabs shows: its table's columns, and how to get its rows from a view.
 * Each tab is defined in a file of its own.
 */
#pragma once

#include "tools/console/canvas.h"
#include "tools/view/view.h"

enum {
    TAB_MOST_COLUMNS = 12
};

/* The value of one cell. A number is formatted only when needed, which keeps long tables fast. */
struct value {
    enum {
        VALUE_NONE,
        VALUE_TEXT,
        VALUE_NUMBER, /* followed by the text, if there is one */
        VALUE_SECONDS,
        VALUE_MONEY,
        VALUE_MOMENT
    } kind;
    const char *text;
    int64_t number;
    enum style style;
};

struct column {
    const char *heading; /* a leading '>' aligns the column to the right */
    int least_width;     /* the width to which it may be cut, or 0 if it is never cut */
    int screen_width;    /* the column is left out on a screen narrower than this */
};

/* What a row stands for, and so what an action applies to. Fields that do not apply are 0. */
struct subject {
    uint64_t job_id;
    const char *node, *user, *account;
};

/*
 * In these functions, `item` numbers a row in the tab's own order, before filtering and sorting.
 * `map_cell` numbers a GPU within its row, and matters only in the tab that has the map.
 */
struct tab {
    const char *title, *hints, *operator_hints, *when_empty;
    const struct column *columns;
    int column_count;
    size_t (*count)(const struct view *view);
    struct value (*value)(const struct view *view, size_t item, int column, struct arena *scratch);
    /* Returns a number that identifies the same row in every view. */
    uint64_t (*identity)(const struct view *view, size_t item);
    struct subject (*subject)(const struct view *view, size_t item, size_t map_cell);
    /* Draws the line about the chosen row. */
    void (*describe)(const struct view *view, size_t item, size_t map_cell, struct pen *pen);
    /*
     * These two are NULL unless the last column is the map. `map_cell` is the cell to mark as
     * chosen, or SIZE_MAX for none.
     */
    size_t (*map_cell_count)(const struct view *view, size_t item);
    void (*draw_map)(const struct view *view, size_t item, size_t map_cell, struct pen *pen);
};

extern const struct tab tab_gpus, tab_queue, tab_users, tab_events;
extern const enum style tab_gpu_styles[GPU_STATE_COUNT];

/* Returns a GPU model without its maker's name, so that its number fits a narrow column. */
const char *tab_short_model(const char *model);

static inline struct value text_value(const char *text)
{
    return (struct value){*text ? VALUE_TEXT : VALUE_NONE, text};
}

/* A count of 0 is shown as a dash. */
static inline struct value count_value(int64_t number)
{
    return (struct value){number ? VALUE_NUMBER : VALUE_NONE, .number = number};
}

static inline uint64_t text_hash(const char *name)
{
    uint64_t hash = 0;

    while (*name)
        hash = (hash ^ (unsigned char)*name++) * 0x100000001b3;
    return hash;
}
