#include "tools/console/page.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "tools/console/screen.h"

enum {
    KEPT_BYTES = 256 << 10,
    TAB_COLUMNS = 8
};

void page_close(struct page *page)
{
    for (int i = 0; i < PAGE_COMMANDS; i++)
        subcommand_free(&page->commands[i]);
    arena_free(&page->arena);
    VEC_FREE(page->lines);
    *page = (struct page){0};
}

void page_show_text(struct page *page, const char *title, const char *text)
{
    page_close(page);
    page->kind = PAGE_TEXT;
    snprintf(page->title, sizeof(page->title), "%s", title);
    buffer_add_text(&page->commands[0].output, text);
}

void page_show_job(struct page *page, uint64_t job_id, const char *ref, bool is_waiting)
{
    page_close(page);
    *page = (struct page){PAGE_JOB, .job_id = job_id};
    snprintf(page->title, sizeof(page->title), "Job %" PRIu64, job_id);
    if (is_waiting)
        subcommand_start(&page->commands[0], (const char *[]){"why", ref, NULL}, true);
    subcommand_start(&page->commands[1], (const char *[]){"show", ref, NULL}, true);
}

void page_show_log(struct page *page, uint64_t job_id, const char *ref)
{
    page_close(page);
    *page = (struct page){PAGE_LOG, .job_id = job_id, .follows_end = true};
    snprintf(page->title, sizeof(page->title), "Log of job %" PRIu64, job_id);
    subcommand_start(&page->commands[0], (const char *[]){"logs", "-f", ref, NULL}, true);
}

void page_read(struct page *page, int command)
{
    subcommand_read(&page->commands[command], KEPT_BYTES);
    page->lines_width = 0;
}

/*
 * Expands a line's tabs and escapes it. A progress bar redraws its line after each carriage return,
 * so only the text after the last one is kept.
 */
static const char *plain_line(struct arena *arena, const char *line, size_t len)
{
    struct buffer text = {0};

    while (len && line[len - 1] == '\r')
        len--;
    for (size_t i = 0; i < len; i++) {
        if (line[i] == '\r')
            buffer_truncate(&text, 0);
        else if (line[i] == '\t')
            buffer_printf(&text, "%*s", (int)(TAB_COLUMNS - text.len % TAB_COLUMNS), "");
        else
            buffer_add(&text, line[i] ? &line[i] : " ", 1);
    }

    size_t size = 4 * text.len + 5;
    char *escaped = arena_alloc(arena, size);

    text_escape(escaped, size, buffer_text(&text));
    buffer_free(&text);
    return escaped;
}

static void add_line(struct page *page, const char *text, int width)
{
    do {
        size_t len = canvas_fitting_bytes(text, width);
        const char *blank =
            text[len] && page->kind != PAGE_LOG ? memrchr(text, ' ', len + 1) : NULL;

        len = blank && blank > text + len / 2 ? (size_t)(blank - text) : len;
        VEC_PUSH(page->lines, arena_copy(&page->arena, text, len));
        text += len + (text + len == blank);
    } while (*text);
}

static void wrap(struct page *page, int width)
{
    arena_free(&page->arena);
    page->lines.len = 0;
    page->lines_width = width;
    for (int i = 0; i < PAGE_COMMANDS; i++) {
        const char *text = buffer_text(&page->commands[i].output),
                   *end = text + page->commands[i].output.len;

        if (page->lines.len && text < end)
            add_line(page, "", width);
        while (text < end) {
            const char *line_end = memchr(text, '\n', (size_t)(end - text));
            size_t len = (size_t)((line_end ? line_end : end) - text);

            add_line(page, plain_line(&page->arena, text, len), width);
            text += len + (line_end != NULL);
        }
    }
}

static size_t last_top(const struct page *page)
{
    return MAX(page->lines.len, (size_t)page->rows) - (size_t)page->rows;
}

bool page_scroll(struct page *page, int key)
{
    int64_t top = screen_key_destination(key, page->top, last_top(page) + 1, (size_t)page->rows);

    if (top < 0)
        return false;
    page->top = (size_t)top;
    page->follows_end = page->kind == PAGE_LOG && page->top == last_top(page);
    return true;
}

void page_draw(struct page *page, struct canvas *canvas, int first_row, int rows)
{
    struct pen pen = pen_at(canvas, first_row);
    char place[64];

    if (page->lines_width != canvas->columns)
        wrap(page, canvas->columns);
    page->rows = MAX(rows - 1, 1);
    page->top = page->follows_end ? last_top(page) : MIN(page->top, last_top(page));

    size_t end = MIN(page->top + (size_t)page->rows, page->lines.len);

    pen_paint(pen, STYLE_BAR);
    pen_put(&pen, STYLE_BAR, page->title);
    snprintf(place, sizeof(place), "lines %zu-%zu of %zu", page->top + 1, end, page->lines.len);
    pen_put_right(&pen, STYLE_BAR, last_top(page) ? place : "");
    for (size_t i = page->top; i < end; i++) {
        pen = pen_at(canvas, ++first_row);
        pen_put(&pen, STYLE_PLAIN, page->lines.items[i]);
    }
    pen = pen_at(canvas, first_row + 1);
    if (!page->lines.len && page->kind == PAGE_LOG)
        pen_put(&pen, STYLE_FAINT,
                page->commands[0].pid ? "No output yet." : "The job printed nothing.");
}
