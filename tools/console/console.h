/* All that the console shows and has been asked. Keys change it, and each frame is drawn from it.
 */
#pragma once

#include "tools/console/listing.h"
#include "tools/console/page.h"

enum tab_id {
    TAB_GPUS,
    TAB_QUEUE,
    TAB_USERS,
    TAB_EVENTS,
    TAB_COUNT
};

enum {
    CONSOLE_LEAST_ROWS = 8,
    CONSOLE_LEAST_COLUMNS = 40,
    MOST_RUNNING_ACTIONS = 16
};

/* The question on the last line. Its subject is copied, since the rows move meanwhile. */
struct dialog {
    enum {
        DIALOG_NONE,
        DIALOG_SEARCH,
        DIALOG_FILTER,
        DIALOG_VALUE,
        DIALOG_CONFIRM
    } kind;
    const struct action *action;
    char typed[TYPED_BYTES];
    char operand[TYPED_BYTES], subject[TYPED_BYTES]; /* for the command, and for the person */
    uint64_t group_id;                               /* if the job has siblings */
    size_t search_from;
    bool was_shown; /* a question cannot be answered before */
};

struct running_action {
    const struct action *action; /* NULL for a free place */
    char subject[TYPED_BYTES];
    struct subcommand child;
};

struct console {
    struct view *view;
    struct error stale_reason;
    const char *user, *site;
    bool is_operator, is_single_frame, should_quit;
    enum tab_id open_tab;
    struct listing listings[TAB_COUNT], preview; /* of the queue, under the map */
    int table_rows;
    struct page page;
    struct dialog dialog;
    char search[TYPED_BYTES];
    struct error message; /* until the next key */
    bool is_error;
    struct running_action running[MOST_RUNNING_ACTIONS];
};

/* Replaces the view, and takes over the caller's reference to the new one. */
void console_set_view(struct console *console, struct view *view);
/* Shows a message above the last line, until the next key is pressed. */
PRINTF_LIKE(3)
void console_set_message(struct console *console, bool is_error, const char *format, ...);
/* Opens a page with a job's details or its log. If `job_id` is 0, it says that there is no job. */
void console_open_job(struct console *console, uint64_t job_id, bool wants_log);
/*
 * Returns how to name this one job to `gpool`. That is its id, except for an array's first task,
 * whose id would mean the whole array.
 */
struct short_text console_job_ref(const struct view *view, uint64_t job_id);
