/*
 * `gpool console`, a full-screen view of the grid. struct console holds all of its state: keys
 * change it (keys.h), and each frame is drawn from it (frame.h). The tables come from a view
 * (tools/view). For a job's details, its log and an operator's actions, the console runs `gpool`.
 *
 * This folder may use base, proto, store and the libraries in tools/.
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

/*
 * What the console is asking at the bottom of the screen. The subject is copied, because the rows
 * can move while the question is open.
 */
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
    /* The operand names the subject to `gpool`, and `subject` names it on the screen. */
    char operand[TYPED_BYTES], subject[TYPED_BYTES];
    /* The job's array or batch, if other jobs of it are unfinished; otherwise 0. */
    uint64_t group_id;
    size_t search_from; /* the row that was chosen when the search began */
    /* A key confirms an action only once the question has been drawn. */
    bool was_shown;
};

/* An action whose `gpool` command has not ended yet. */
struct running_action {
    const struct action *action; /* NULL if this entry is unused */
    char subject[TYPED_BYTES];
    struct subcommand child;
};

struct console {
    struct view *view;
    struct error stale_reason; /* why the view is out of date, or empty */
    const char *user;
    /* With `is_single_frame`, for --once, the two lines at the bottom are left out. */
    bool is_operator, is_single_frame, should_quit;
    enum tab_id open_tab;
    /* `preview` is the start of the queue, which is shown below the map of GPUs. */
    struct listing listings[TAB_COUNT], preview;
    int table_rows; /* the rows that fit on the screen, by which PgUp and PgDn move */
    struct page page;
    struct dialog dialog;
    char search[TYPED_BYTES];
    struct error message; /* shown until the next key is pressed */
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
