#include "tools/console/listing_draw.h"

enum {
    WIDEST_COLUMN = 40
};

struct layout {
    int widths[TAB_MOST_COLUMNS]; /* 0 for a column that is left out */
    struct arena scratch;
};

static bool is_map(const struct tab *tab, int column)
{
    return tab->draw_map && column == tab->column_count - 1;
}

static void measure(struct listing *listing, const struct view *view, size_t end,
                    struct arena *scratch)
{
    const struct tab *tab = listing->tab;
    struct value_text buffer;

    for (int i = 0; i < tab->column_count - 1; i++) {
        int width = canvas_text_width(listing_column_name(&tab->columns[i])) +
                    (listing->sort_column == i + 1);

        for (size_t row = listing->top; row < end; row++) {
            int cell = canvas_text_width(listing_value_text(
                tab->value(view, listing->items.items[row], i, scratch), &buffer));

            width = MAX(width, cell);
        }
        listing->widths[i] = MIN(MAX(listing->widths[i], width), WIDEST_COLUMN);
    }
}

/*
 * Narrows the widest columns until the last column has the width that it needs. The last column
 * then gets all that is left.
 */
static void fit(const struct listing *listing, int screen_width, int *widths)
{
    const struct column *columns = listing->tab->columns;
    int last = listing->tab->column_count - 1, left = screen_width;

    for (int i = 0; i < last; i++) {
        widths[i] = screen_width >= columns[i].screen_width ? listing->widths[i] : 0;
        left -= widths[i] ? widths[i] + 1 : 0;
    }
    for (; left < MAX(columns[last].least_width, screen_width / 4); left++) {
        int widest = -1;

        for (int i = 0; i < last; i++)
            if (columns[i].least_width && widths[i] > columns[i].least_width &&
                (widest < 0 || widths[i] > widths[widest]))
                widest = i;
        if (widest < 0)
            break;
        widths[widest]--;
    }
    widths[last] = MAX(left, 0);
}

static void put_cell(struct pen *line, const struct column *column, int width, enum style style,
                     const char *text)
{
    struct pen pen = pen_split(line, width);

    (*column->heading == '>' ? pen_put_right : pen_put)(&pen, style, text);
    pen_split(line, width > 0);
}

static void draw_headings(const struct listing *listing, struct layout *layout, struct pen pen)
{
    pen_paint(pen, STYLE_BAR);
    for (int i = 0; i < listing->tab->column_count; i++) {
        const struct column *column = &listing->tab->columns[i];
        const char *arrow = listing->sort_column != i + 1 ? "" : listing->is_reversed ? "▼" : "▲";

        put_cell(&pen, column, layout->widths[i], STYLE_BAR,
                 arena_printf(&layout->scratch, "%s%s", listing_column_name(column), arrow));
    }
}

static void draw_row(const struct listing *listing, const struct view *view, struct layout *layout,
                     size_t row, bool is_chosen, struct pen pen)
{
    const struct tab *tab = listing->tab;
    size_t item = listing->items.items[row];
    struct pen marked = pen;
    struct value_text buffer;

    for (int i = 0; i < tab->column_count; i++) {
        if (is_map(tab, i)) {
            marked.end = MAX(pen.column - 1, 0);
            tab->draw_map(view, item, is_chosen ? listing_map_cell(listing, view) : SIZE_MAX, &pen);
            continue;
        }

        struct value value = tab->value(view, item, i, &layout->scratch);

        put_cell(&pen, &tab->columns[i], layout->widths[i], value.style,
                 listing_value_text(value, &buffer));
    }
    if (is_chosen)
        pen_paint(marked, STYLE_CHOSEN);
}

void listing_draw(struct listing *listing, const struct view *view, struct canvas *canvas,
                  int first_row, int rows, bool has_focus)
{
    size_t shown = (size_t)MAX(rows - 1, 1);
    struct layout layout = {0};

    listing_refresh(listing, view);
    listing->top = MIN(listing->top, MAX(listing->items.len, shown) - shown);
    listing->top = MIN(MAX(listing->top + shown, listing->chosen + 1) - shown, listing->chosen);

    size_t end = MIN(listing->top + shown, listing->items.len);
    struct pen note = pen_at(canvas, first_row + 1);

    measure(listing, view, end, &layout.scratch);
    fit(listing, canvas->columns, layout.widths);
    draw_headings(listing, &layout, pen_at(canvas, first_row));
    for (size_t row = listing->top; row < end; row++)
        draw_row(listing, view, &layout, row, has_focus && row == listing->chosen,
                 pen_at(canvas, first_row + 1 + (int)(row - listing->top)));
    if (!listing->items.len)
        pen_put(&note, STYLE_FAINT,
                listing->tab == &tab_queue && view->lacks_jobs ? "Reading the queue…"
                : *listing->filter ? "Nothing matches the filter. Esc removes it."
                                   : listing->tab->when_empty);
    arena_free(&layout.scratch);
}
