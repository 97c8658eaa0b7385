#include "tools/console/frame.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse/dates.h"
#include "tools/console/action.h"
#include "tools/console/listing_draw.h"

enum {
    HEAD_ROWS = 3,
    FOOT_ROWS = 2,
    LEAST_PREVIEW_ROWS = 4
};

static void draw_title(const struct console *console, struct pen pen)
{
    const struct view *view = console->view;
    char right[TYPED_BYTES];

    pen_put(&pen, STYLE_KEY, "gpool  ");
    if (*console->stale_reason.text) {
        pen_print(&pen, STYLE_ALARM, "OUT OF DATE: %s", console->stale_reason.text);
        return;
    }
    pen_print(&pen, STYLE_STRONG, "%" PRIu64 " running, %" PRIu64 " waiting", view->running,
              view->waiting);
    pen_print(&pen, STYLE_PLAIN, " on %zu node%s  ", view->nodes.len, plural(view->nodes.len));
    snprintf(right, sizeof(right), "%s%s %s", console->user,
             console->is_operator ? "" : " (read-only)",
             strchr(format_moment(view_now_us(view)).text, ' '));
    pen_put_right(&pen, STYLE_FAINT, right);
}

static void draw_totals(const struct view *view, struct pen pen)
{
    pen_print(&pen, STYLE_STRONG, "%" PRIu64 " GPU%s:", view->gpu_count, plural(view->gpu_count));
    for (int state = 0; state < GPU_STATE_COUNT; state++) {
        if (!view->gpus_by_state[state] && state > GPU_BUSY)
            continue;
        pen_split(&pen, 1);
        pen_print(&pen, tab_gpu_styles[state], " %" PRIu64 " %s ", view->gpus_by_state[state],
                  view_gpu_state_names[state]);
        if (state == GPU_FREE && view->free_gpus_elsewhere)
            pen_print(&pen, STYLE_PLAIN, "(%" PRIu64 " with --site)", view->free_gpus_elsewhere);
    }
}

static void draw_tabs(const struct console *console, struct pen pen)
{
    const struct listing *listing = &console->listings[console->open_tab];
    char place[2 * TYPED_BYTES];

    for (int id = 0; id < TAB_COUNT; id++) {
        bool is_open = id == (int)console->open_tab;

        pen_print(&pen, is_open ? STYLE_CHOSEN : STYLE_PLAIN, is_open ? "[%d %s]" : " %d %s ",
                  id + 1, console->listings[id].tab->title);
    }
    snprintf(place, sizeof(place), " %s%s%s%zu/%zu", *listing->filter ? "filter: " : "",
             listing->filter, *listing->filter ? "  " : "",
             listing->items.len ? listing->chosen + 1 : 0, listing->items.len);
    pen_put_right(&pen, *listing->filter ? STYLE_KEY : STYLE_FAINT, place);
}

/* Draws as many hints as fit. A hint is a key, a space and its meaning; two spaces end it. */
static void draw_hints(struct pen *pen, const char *hints)
{
    while (*hints) {
        const char *gap = strstr(hints, "  ");
        int len = (int)(gap ? (size_t)(gap - hints) : strlen(hints)),
            key_len = (int)strcspn(hints, " ");

        if (len > pen_room(pen))
            return;
        pen_print(pen, STYLE_KEY, "%.*s", key_len, hints);
        pen_print(pen, STYLE_PLAIN, "%.*s", len - key_len, hints + key_len);
        pen_split(pen, 2);
        hints += len + (gap ? 2 : 0);
    }
}

static void draw_keys(const struct console *console, struct pen pen)
{
    const struct tab *tab = console->listings[console->open_tab].tab;
    const struct dialog *dialog = &console->dialog;

    if (dialog->kind == DIALOG_SEARCH || dialog->kind == DIALOG_FILTER) {
        pen_put(&pen, STYLE_KEY, dialog->kind == DIALOG_SEARCH ? "Search: " : "Filter: ");
        pen_put_typed(&pen, dialog->typed);
    } else if (console->page.kind != PAGE_CLOSED) {
        draw_hints(&pen, "Esc back  ↑↓ scroll");
        if (console->page.job_id)
            draw_hints(&pen, console->page.kind == PAGE_LOG ? "w why" : "l log");
        if (console->page.job_id && console->is_operator)
            draw_hints(&pen, "c cancel  h hold  r release  p priority");
    } else {
        draw_hints(&pen, "? help  q quit");
        draw_hints(&pen, tab->hints);
        draw_hints(&pen, console->is_operator ? tab->operator_hints : "");
        draw_hints(&pen, "f filter  / search  s sort");
    }
}

static void draw_detail(const struct console *console, struct pen pen)
{
    const struct listing *listing = &console->listings[console->open_tab];

    if (*console->message.text)
        pen_put(&pen, console->is_error ? STYLE_ALARM : STYLE_GOOD, console->message.text);
    else if (console->page.kind == PAGE_CLOSED && listing->items.len)
        listing->tab->describe(console->view, listing->items.items[listing->chosen],
                               listing_map_cell(listing, console->view), &pen);
}

/* Draws the open tab's table. If the map of GPUs leaves room, the start of the queue follows. */
static void draw_tables(struct console *console, struct canvas *canvas, int first_row, int rows)
{
    struct listing *listing = &console->listings[console->open_tab];
    int used = (int)MAX(listing->items.len, 1) + 2;

    console->table_rows = rows - 1;
    listing_draw(listing, console->view, canvas, first_row, rows, true);
    if (console->open_tab == TAB_GPUS && rows - used >= LEAST_PREVIEW_ROWS)
        listing_draw(&console->preview, console->view, canvas, first_row + used, rows - used,
                     false);
}

void frame_draw(struct console *console, struct canvas *canvas)
{
    struct pen pen = pen_at(canvas, 0);
    int first_row = HEAD_ROWS, end = canvas->rows - (console->is_single_frame ? 0 : FOOT_ROWS);

    if (canvas->rows < CONSOLE_LEAST_ROWS || canvas->columns < CONSOLE_LEAST_COLUMNS) {
        pen_put(&pen, STYLE_PLAIN, "The window is too small");
        return;
    }
    listing_refresh(&console->listings[console->open_tab], console->view);
    draw_title(console, pen);
    draw_totals(console->view, pen_at(canvas, 1));
    if (*console->view->warning) {
        pen = pen_at(canvas, first_row++ - 1);
        pen_put(&pen, STYLE_ALARM, console->view->warning);
    }
    draw_tabs(console, pen_at(canvas, first_row - 1));
    if (console->page.kind != PAGE_CLOSED)
        page_draw(&console->page, canvas, first_row, end - first_row);
    else
        draw_tables(console, canvas, first_row, end - first_row);
    if (console->dialog.kind == DIALOG_VALUE || console->dialog.kind == DIALOG_CONFIRM) {
        action_draw_question(&console->dialog, pen_at(canvas, end), pen_at(canvas, end + 1));
        return;
    }
    draw_detail(console, pen_at(canvas, end));
    draw_keys(console, pen_at(canvas, end + 1));
}
