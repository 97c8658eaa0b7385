/* Text over the whole screen: the help, or what a command prints. */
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
    uint64_t job_digest; /* a digest of what it was read at */
    struct subcommand commands[PAGE_COMMANDS];
    struct arena arena;
    VEC(const char *) lines;
    int lines_width; /* that they were wrapped to, or 0 if the text has changed since */
    size_t top;
    int rows;
    bool follows_end;
};

/* Each replaces what it showed. */
void page_show_text(struct page *page, const char *title, const char *text);
void page_show_job(struct page *page, uint64_t job_id, const char *ref, bool is_waiting);
void page_show_log(struct page *page, uint64_t job_id, const char *ref);
void page_close(struct page *page);

void page_read(struct page *page, int command);
/* Returns whether it was a key of movement. */
bool page_scroll(struct page *page, int key);
void page_draw(struct page *page, struct canvas *canvas, int first_row, int rows);
