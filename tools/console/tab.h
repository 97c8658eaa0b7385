/* What one of the console's tables is about: its columns, and how to get its rows from a view. */
#pragma once

#include "tools/console/canvas.h"
#include "tools/view/view.h"

enum {
    TAB_MOST_COLUMNS = 12
};

/* Numbers are put into words only where they are shown, which keeps long tables quick. */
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
    const char *heading; /* a leading '>' aligns it to the right */
    int least_width;     /* down to which it may be cut, or 0 if never */
    int screen_width;    /* below which it is left out */
};

/* What a row stands for, to act on. */
struct subject {
    uint64_t job_id;
    const char *node, *site, *user, *account;
};

/* `spot` is a place within the row, for the topic that has such. */
struct tab {
    const char *title, *hints, *operator_hints, *when_empty;
    const struct column *columns;
    int column_count;
    size_t (*count)(const struct view *view);
    struct value (*value)(const struct view *view, size_t item, int column, struct arena *scratch);
    /* The same for a row in every view. */
    uint64_t (*identity)(const struct view *view, size_t item);
    struct subject (*subject)(const struct view *view, size_t item, size_t map_cell);
    /* A line about the chosen row. */
    void (*describe)(const struct view *view, size_t item, size_t map_cell, struct pen *pen);
    /* These two are NULL unless the last column is a picture. `spot` may be SIZE_MAX for none. */
    size_t (*map_cell_count)(const struct view *view, size_t item);
    void (*draw_map)(const struct view *view, size_t item, size_t map_cell, struct pen *pen);
};

extern const struct tab tab_gpus, tab_queue, tab_users, tab_events;
extern const enum style tab_gpu_styles[GPU_STATE_COUNT];

/* Without the maker's name, so that the model's number survives a narrow column. */
const char *tab_short_model(const char *model);

static inline struct value text_value(const char *text)
{
    return (struct value){*text ? VALUE_TEXT : VALUE_NONE, text};
}

/* None for 0. */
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
