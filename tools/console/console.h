/* All that the console shows and has been asked. Keys change it, and each frame is drawn from it.
 */
#pragma once

#include "tools/console/listing.h"
#include "tools/console/page.h"

enum tab {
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
    struct error trouble;
    const char *user, *site;
    bool is_operator, is_snapshot, is_over;
    enum tab tab;
    struct listing listings[TAB_COUNT], preview; /* of the queue, under the map */
    int table_rows;
    struct page page;
    struct dialog dialog;
    char search[TYPED_BYTES];
    struct error message; /* until the next key */
    bool is_complaint;
    struct running_action running[MOST_RUNNING_ACTIONS];
};

/* frame.c */
void console_draw(struct console *console, struct canvas *canvas);

/* keys.c */
void console_press(struct console *console, int key);
/* Pasted text is never a command. */
void console_paste(struct console *console, int key);
/* Takes the view over. */
void console_set_view(struct console *console, struct view *view);
PRINTF_LIKE(3)
void console_say(struct console *console, bool is_complaint, const char *format, ...);

/* actions.c */
/* What `gpool` calls this job alone, where its id would mean all of its array. */
struct short_text job_ref(const struct view *view, uint64_t job_id);
/* Returns whether the key is an action's. */
bool action_begin(struct console *console, int key, struct subject subject);
void action_draw_question(struct dialog *dialog, struct pen above, struct pen below);
void action_take_value(struct console *console);
void action_take_answer(struct console *console, int key);
void action_read(struct console *console, struct running_action *running);
