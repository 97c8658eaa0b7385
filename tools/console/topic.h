/* What one of the console's tables is about: its columns, and how to get its rows from a view. */
#pragma once

#include "tools/console/canvas.h"
#include "tools/view/view.h"

enum {
    TOPIC_MOST_COLUMNS = 12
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
struct topic {
    const char *title, *hints, *operator_hints, *when_empty;
    const struct column *columns;
    int column_count;
    size_t (*count)(const struct view *view);
    struct value (*value)(const struct view *view, size_t item, int column, struct arena *scratch);
    /* The same for a row in every view. */
    uint64_t (*identity)(const struct view *view, size_t item);
    struct subject (*subject)(const struct view *view, size_t item, size_t spot);
    /* A line about the chosen row. */
    void (*describe)(const struct view *view, size_t item, size_t spot, struct pen *pen);
    /* These two are NULL unless the last column is a picture. `spot` may be SIZE_MAX for none. */
    size_t (*spots)(const struct view *view, size_t item);
    void (*picture)(const struct view *view, size_t item, size_t spot, struct pen *pen);
};

extern const struct topic topic_gpus, topic_queue, topic_users, topic_events;
extern const enum style gpu_mood_styles[GPU_MOOD_COUNT];

/* Without the maker's name, so that the model's number survives a narrow column. */
const char *short_model(const char *model);

static inline struct value text_value(const char *text)
{
    return (struct value){*text ? VALUE_TEXT : VALUE_NONE, text};
}

/* None for 0. */
static inline struct value count_value(int64_t number)
{
    return (struct value){number ? VALUE_NUMBER : VALUE_NONE, .number = number};
}

static inline uint64_t identity_of_name(const char *name)
{
    uint64_t hash = 0;

    while (*name)
        hash = (hash ^ (unsigned char)*name++) * 0x100000001b3;
    return hash;
}
