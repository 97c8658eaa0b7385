/* A page of text that is shown in place of the table: the help, or the output of commands. */
#pragma once

#include "base/arena.h"
#include "tools/client/subcommand.h"
#include "tools/console/canvas.h"

enum {
    PAGE_COMMANDS = 2
};

struct page {
    enum {
        PAGE_CLOSED,
        PAGE_TEXT,
        PAGE_JOB,
        PAGE_LOG
    } kind;
    char title[64];
    uint64_t job_id;
    uint64_t job_digest; /* a hash of the job's state when the page was opened */
    /* The page shows the output of these, one after the other. */
    struct subcommand commands[PAGE_COMMANDS];
    struct arena arena;
    VEC(const char *) lines;
    /* The width that the lines were wrapped to, or 0 if the text has changed since. */
    int lines_width;
    size_t top;
    int rows;
    bool follows_end; /* whether new lines scroll into view */
};

/* Each of these replaces what the page showed. `ref` is from console_job_ref. */
void page_show_text(struct page *page, const char *title, const char *text);
void page_show_job(struct page *page, uint64_t job_id, const char *ref, bool is_waiting);
void page_show_log(struct page *page, uint64_t job_id, const char *ref);
void page_close(struct page *page);

/* Reads more output of one of the page's commands. Call it when that is readable. */
void page_read(struct page *page, int command);
/* Returns false if the key is not one that scrolls. */
bool page_scroll(struct page *page, int key);
void page_draw(struct page *page, struct canvas *canvas, int first_row, int rows);
