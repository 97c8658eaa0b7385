#include "tools/console/keys.h"

#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "tools/console/action.h"
#include "tools/console/screen.h"

/* This fits a window of 80 by 24 without scrolling. */
static const char help[] =
    "1 2 3 4, Tab   show the GPUs, queue, users or events    Esc  back    q  quit\n"
    "↑ ↓ j k        move; also PgUp, PgDn, Home and End      ← →  choose a GPU\n"
    "Enter          show a job and why it waits, or a user's jobs\n"
    "l              follow a job's log\n"
    "/ n            search; find the next match\n"
    "f              filter, like: alice pending, user=alice, name:sweep, !running\n"
    "s S            sort by the next column; reverse the order\n"
    "c h r p        operators: cancel, hold or release a job, or set its priority\n"
    "d r            operators: drain or resume a node\n"
    "$ i            operators: credit an account; invite a user, a worker or a site\n"
    "\n"
    "Each GPU is shown as a word, or as a letter where there is no room for words:\n"
    "free  .  your job would start on it      FRGN F  used from outside gpool\n"
    "free+ +  free with --site or --send      FAIL X  faulty\n"
    "93%   #  has a job, and is this busy     off  -  node drained or unreachable\n"
    "idle  i  has a job that is not using it  resv r  reserved, or held for a job\n"
    "▁▄█      how much of its memory is used  n/a  n  not available to your job\n"
    "ORD is a job's place among its user's jobs; TIME is how long it ran or waited.\n";

static void edit(char typed[TYPED_BYTES], int key)
{
    size_t len = strlen(typed);
    char bytes[MB_LEN_MAX + 1] = "";

    if (key == PRESS_CLEAR)
        *typed = '\0';
    while (key == PRESS_ERASE && len) {
        bool is_first_byte = ((unsigned char)typed[--len] & 0xc0) != 0x80;

        typed[len] = '\0';
        if (is_first_byte)
            break;
    }
    if (key < PRESS_UP && iswprint((wint_t)key) && wcrtomb(bytes, key, NULL) < TYPED_BYTES - len)
        memcpy(typed + len, bytes, strlen(bytes) + 1);
}

/* After a change of filter or order, the first row is the one that the user is looking for. */
static void choose_first_row(struct listing *listing)
{
    listing->is_stale = true;
    listing->is_pinned = false;
    listing->chosen = 0;
}

static void set_filter(struct listing *listing, const char *filter)
{
    snprintf(listing->filter, sizeof(listing->filter), "%s", filter);
    choose_first_row(listing);
}

static void search(struct console *console, size_t from)
{
    if (!listing_search(&console->listings[console->open_tab], console->view, console->search,
                        from))
        console_set_message(console, true, "Nothing matches '%s'", console->search);
}

static void press_in_dialog(struct console *console, int key)
{
    struct dialog *dialog = &console->dialog;

    if (dialog->kind == DIALOG_CONFIRM) {
        action_answer(console, key);
        return;
    }
    edit(dialog->typed, key == PRESS_ESCAPE ? PRESS_CLEAR : key);
    if (dialog->kind == DIALOG_FILTER)
        set_filter(&console->listings[console->open_tab], dialog->typed);
    if (dialog->kind == DIALOG_SEARCH) {
        memcpy(console->search, dialog->typed, sizeof(console->search));
        search(console, dialog->search_from);
    }
    if (dialog->kind == DIALOG_VALUE && key == PRESS_ENTER)
        action_accept_value(console);
    else if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        dialog->kind = DIALOG_NONE;
}

static void press_on_page(struct console *console, int key)
{
    struct page *page = &console->page;

    if (key == PRESS_ESCAPE || key == 'q' || key == PRESS_LEFT)
        page_close(page);
    else if (page->job_id && (key == 'l' || key == 'w' || key == PRESS_ENTER))
        console_open_job(console, page->job_id, key == 'l');
    else if (!page_scroll(page, key) && page->job_id)
        action_begin(console, key, (struct subject){page->job_id});
}

static void open_subject(struct console *console, struct subject subject, bool wants_log)
{
    char filter[TYPED_BYTES];

    if (!subject.user) {
        console_open_job(console, subject.job_id, wants_log);
        return;
    }
    snprintf(filter, sizeof(filter), "user=%s", subject.user);
    console->open_tab = TAB_QUEUE;
    set_filter(&console->listings[TAB_QUEUE], filter);
}

static void press_on_table(struct console *console, int key)
{
    struct listing *listing = &console->listings[console->open_tab];
    const struct view *view = console->view;
    int64_t row = screen_key_destination(key, listing->chosen, listing->items.len,
                                         (size_t)console->table_rows);
    size_t map_cell = listing_map_cell(listing, view);

    listing_choose(listing, view, row < 0 ? listing->chosen : (size_t)row);
    /* While the first event is chosen, the choice stays at the top, so new events are seen. */
    listing->is_pinned &= console->open_tab != TAB_EVENTS || listing->chosen;
    if (key == 'q') {
        console->should_quit = true;
    } else if (key == PRESS_LEFT || key == PRESS_RIGHT) {
        listing->map_cell = key == PRESS_RIGHT ? map_cell + 1 : MAX(map_cell, 1) - 1;
    } else if (key == PRESS_ENTER || key == 'l') {
        open_subject(console, listing_subject(listing, view), key == 'l');
    } else if (key == '/') {
        console->dialog = (struct dialog){DIALOG_SEARCH, .search_from = listing->chosen};
    } else if (key == 'n') {
        search(console, listing->chosen + 1);
    } else if (key == 'f') {
        console->dialog = (struct dialog){DIALOG_FILTER};
        memcpy(console->dialog.typed, listing->filter, sizeof(listing->filter));
    } else if (key == PRESS_ESCAPE) {
        *listing->filter = '\0';
        listing->is_stale = true;
    } else if (key == 's' || key == 'S') {
        int choices = listing->tab->column_count + !listing->tab->draw_map;

        listing->sort_column = (listing->sort_column + (key == 's')) % choices;
        listing->is_reversed = key == 'S' && !listing->is_reversed;
        choose_first_row(listing);
    } else {
        action_begin(console, key, listing_subject(listing, view));
    }
}

void keys_paste(struct console *console, int key)
{
    if (console->dialog.kind == DIALOG_NONE || console->dialog.kind == DIALOG_CONFIRM)
        console_set_message(console, true, "Pasted text is ignored here");
    else if (key < PRESS_UP && iswprint((wint_t)key))
        keys_press(console, key);
}

void keys_press(struct console *console, int key)
{
    *console->message.text = '\0';
    /* Filtering a long queue is slow, so it is not done between the letters of a filter. */
    if (console->dialog.kind != DIALOG_FILTER)
        listing_refresh(&console->listings[console->open_tab], console->view);
    if (console->dialog.kind != DIALOG_NONE) {
        press_in_dialog(console, key);
    } else if (key == '?') {
        page_show_text(&console->page, "Help", help);
    } else if (key == PRESS_TAB || key == PRESS_BACK_TAB || (key >= '1' && key < '1' + TAB_COUNT)) {
        page_close(&console->page);
        console->open_tab = key == PRESS_TAB ? (console->open_tab + 1) % TAB_COUNT
                            : key == PRESS_BACK_TAB
                                ? (console->open_tab + TAB_COUNT - 1) % TAB_COUNT
                                : (enum tab_id)(key - '1');
    } else if (console->page.kind != PAGE_CLOSED) {
        press_on_page(console, key);
    } else {
        press_on_table(console, key);
    }
}
