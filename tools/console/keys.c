/* What each key does. */
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "tools/console/console.h"
#include "tools/console/screen.h"

static const char help[] =
    "1 2 3 4, Tab   GPUs, queue, users, events       q  quit       Esc  back\n"
    "↑ ↓ j k        move; also PgUp, PgDn, Home, End       ← →  a node's GPUs\n"
    "Enter          a job and why it waits, or a user's jobs       l  a job's log\n"
    "/ n            search, and find the next\n"
    "f              filter: alice pending, user=alice, name:sweep, !running, idle\n"
    "s S            sort by the next column; reverse\n"
    "\n"
    "For operators\n"
    "c h r p        cancel, hold, release or reprioritize the job\n"
    "d r            drain or resume the node\n"
    "$ i            credit the user's account; invite a user, a worker or a site\n"
    "\n"
    "On the map; the letters serve where a node has too many GPUs for words\n"
    "free .   your job would start   93% #   used by its job   FRGN F  outside use\n"
    "free+ +  with --site or --send  idle i  its job idles     FAIL X  faulty\n"
    "resv r   reserved, or held      n/a n   not for your job  off -   node closed\n"
    "▁▄█     the share of its memory that is in use\n"
    "In the queue, ORD is a job's place among its user's; TIME is run or waited.\n";

void console_say(struct console *console, bool is_complaint, const char *format, ...)
{
    FORMAT_INTO(console->message.text, format);
    console->is_complaint = is_complaint;
}

static uint64_t standing_of(const struct console *console, uint64_t job_id)
{
    const struct view_job *job = view_job(console->view, job_id);
    char text[sizeof(console->trouble.text)] = "";

    if (job)
        snprintf(text, sizeof(text), "%u %u %d %s", job->stage, job->ordinal, job->priority,
                 job->reason);
    return identity_of_name(text) + (*console->trouble.text != '\0');
}

static void open_job(struct console *console, uint64_t job_id, bool wants_log)
{
    const struct view_job *job = view_job(console->view, job_id);
    struct short_text ref = job_ref(console->view, job_id);

    if (!job_id)
        console_say(console, true, "There is no job here");
    else if (wants_log)
        page_show_log(&console->page, job_id, ref.text);
    else
        page_show_job(&console->page, job_id, ref.text,
                      job && job->place.section != SECTION_RUNNING);
    console->page.job_standing = standing_of(console, job_id);
}

void console_set_view(struct console *console, struct view *view)
{
    struct page *page = &console->page;

    view_release(console->view);
    console->view = view;
    console->preview.is_stale = true;
    for (int i = 0; i < TAB_COUNT; i++)
        console->listings[i].is_stale = true;
    if (page->kind != PAGE_JOB || page->job_standing == standing_of(console, page->job_id))
        return;
    if (*console->trouble.text)
        page->job_standing = standing_of(console, page->job_id);
    else if (!page->parts[0].pid && !page->parts[1].pid)
        open_job(console, page->job_id, false);
}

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

/* Once it has changed, the first row is what somebody looks for. */
static void rearrange(struct listing *listing)
{
    listing->is_stale = true;
    listing->is_pinned = false;
    listing->chosen = 0;
}

static void set_filter(struct listing *listing, const char *filter)
{
    snprintf(listing->filter, sizeof(listing->filter), "%s", filter);
    rearrange(listing);
}

static void search(struct console *console, size_t from)
{
    if (!listing_search(&console->listings[console->tab], console->view, console->search, from))
        console_say(console, true, "Nothing matches '%s'", console->search);
}

static void press_in_dialog(struct console *console, int key)
{
    struct dialog *dialog = &console->dialog;

    if (dialog->kind == DIALOG_CONFIRM) {
        action_take_answer(console, key);
        return;
    }
    edit(dialog->typed, key == PRESS_ESCAPE ? PRESS_CLEAR : key);
    if (dialog->kind == DIALOG_FILTER)
        set_filter(&console->listings[console->tab], dialog->typed);
    if (dialog->kind == DIALOG_SEARCH) {
        memcpy(console->search, dialog->typed, sizeof(console->search));
        search(console, dialog->search_from);
    }
    if (dialog->kind == DIALOG_VALUE && key == PRESS_ENTER)
        action_take_value(console);
    else if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        dialog->kind = DIALOG_NONE;
}

static void press_on_page(struct console *console, int key)
{
    struct page *page = &console->page;

    if (key == PRESS_ESCAPE || key == 'q' || key == PRESS_LEFT)
        page_close(page);
    else if (page->job_id && (key == 'l' || key == 'w' || key == PRESS_ENTER))
        open_job(console, page->job_id, key == 'l');
    else if (!page_scroll(page, key) && page->job_id)
        action_begin(console, key, (struct subject){page->job_id});
}

static void open_subject(struct console *console, struct subject subject, bool wants_log)
{
    char filter[TYPED_BYTES];

    if (!subject.user) {
        open_job(console, subject.job_id, wants_log);
        return;
    }
    snprintf(filter, sizeof(filter), "user=%s", subject.user);
    console->tab = TAB_QUEUE;
    set_filter(&console->listings[TAB_QUEUE], filter);
}

static void press_on_table(struct console *console, int key)
{
    struct listing *listing = &console->listings[console->tab];
    const struct view *view = console->view;
    int64_t row = key_move(key, listing->chosen, listing->items.len, (size_t)console->table_rows);
    size_t spot = listing_spot(listing, view);

    listing_choose(listing, view, row < 0 ? listing->chosen : (size_t)row);
    /* At the top, new events stay in sight. */
    listing->is_pinned &= console->tab != TAB_EVENTS || listing->chosen;
    if (key == 'q') {
        console->is_over = true;
    } else if (key == PRESS_LEFT || key == PRESS_RIGHT) {
        listing->spot = key == PRESS_RIGHT ? spot + 1 : MAX(spot, 1) - 1;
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
        int choices = listing->topic->column_count + !listing->topic->picture;

        listing->sort_column = (listing->sort_column + (key == 's')) % choices;
        listing->is_reversed = key == 'S' && !listing->is_reversed;
        rearrange(listing);
    } else {
        action_begin(console, key, listing_subject(listing, view));
    }
}

void console_paste(struct console *console, int key)
{
    if (console->dialog.kind == DIALOG_NONE || console->dialog.kind == DIALOG_CONFIRM)
        console_say(console, true, "Pasted text is ignored here");
    else if (key < PRESS_UP && iswprint((wint_t)key))
        console_press(console, key);
}

void console_press(struct console *console, int key)
{
    *console->message.text = '\0';
    /* A filter's rows are not needed for its next letter, and finding them may take a while. */
    if (console->dialog.kind != DIALOG_FILTER)
        listing_refresh(&console->listings[console->tab], console->view);
    if (console->dialog.kind != DIALOG_NONE) {
        press_in_dialog(console, key);
    } else if (key == '?') {
        page_show_text(&console->page, "Help", help);
    } else if (key == PRESS_TAB || key == PRESS_BACK_TAB || (key >= '1' && key < '1' + TAB_COUNT)) {
        page_close(&console->page);
        console->tab = key == PRESS_TAB        ? (console->tab + 1) % TAB_COUNT
                       : key == PRESS_BACK_TAB ? (console->tab + TAB_COUNT - 1) % TAB_COUNT
                                               : (enum tab)(key - '1');
    } else if (console->page.kind != PAGE_CLOSED) {
        press_on_page(console, key);
    } else {
        press_on_table(console, key);
    }
}
