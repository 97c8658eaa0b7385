/* The console's options, and its loop over keys, new views and the output of commands. */

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse/flags.h"
#include "tools/console/action.h"
#include "tools/console/frame.h"
#include "tools/console/keys.h"
#include "tools/console/screen.h"
#include "tools/print/menu.h"
#include "tools/view/subscription.h"
#include "tools/view/view_json.h"

enum {
    ONCE,
    VIEW,
    FILTER,
    ROWS,
    COLUMNS,
    JSON,
    FLAG_COUNT
};
enum {
    PIPED_ROWS = 60,
    PIPED_COLUMNS = 120,
    MOST_ROWS = 10000,
    MOST_COLUMNS = 1000,
    /* Output from a command causes a new frame at most this often. */
    OUTPUT_PAUSE_US = 100 * MILLISECOND_US
};

static const struct flag flags[FLAG_COUNT] = {
    [ONCE] = {"once", 0, NULL, "print one frame, and exit"},
    [VIEW] = {"view", 0, "NAME", "the tab to open: gpus, queue, users or events (default: gpus)"},
    [FILTER] = {"filter", 0, "WORDS", "only the rows that match, like 'user=alice pending'"},
    [ROWS] = {"rows", 0, "N", "with --once: the frame's height (default: the terminal's, or 60)"},
    [COLUMNS] = {"columns", 0, "N",
                 "with --once: the frame's width (default: the terminal's, or 120)"},
    [JSON] = {"json", 0, NULL, "print the nodes, the GPUs and the queue once, as JSON"},
};

static const struct usage usage = {
    "gpool console",
    "[OPTIONS]",
    "Show the whole grid, live: every GPU, the queue, the users and the events. An operator can\n"
    "also act on jobs, nodes and accounts from it. Press ? for its keys, and q to quit.",
    "gpool console --view queue --filter user=alice",
    flags,
    FLAG_COUNT};

struct size {
    int rows, columns;
};

static void choose_view(struct console *console, const char **values)
{
    static const struct tab *const tabs[TAB_COUNT] = {&tab_gpus, &tab_queue, &tab_users,
                                                      &tab_events};

    console->preview.tab = &tab_queue;
    console->open_tab = values[VIEW] ? TAB_COUNT : TAB_GPUS;
    for (enum tab_id id = 0; id < TAB_COUNT; id++) {
        console->listings[id].tab = tabs[id];
        if (values[VIEW] && strcasecmp(values[VIEW], tabs[id]->title) == 0)
            console->open_tab = id;
    }
    if (console->open_tab == TAB_COUNT)
        usage_error(&usage, "--view: there is no tab '%s'; write gpus, queue, users or events",
                    values[VIEW]);
    if (values[FILTER] && snprintf(console->listings[console->open_tab].filter, TYPED_BYTES, "%s",
                                   values[FILTER]) >= TYPED_BYTES)
        usage_error(&usage, "--filter: it must be shorter than %d bytes", TYPED_BYTES);
    if (values[JSON] && (values[VIEW] || values[FILTER]))
        usage_error(&usage, "--json prints everything; leave out --view and --filter");
}

static void take_size(const char **values, int flag, uint32_t least, uint32_t most, int *size)
{
    struct error error;
    uint32_t count;

    if (!values[flag])
        return;
    if (!values[ONCE])
        usage_error(&usage, "--%s needs --once", flags[flag].name);
    if (!parse_count(values[flag], least, most, &count, &error))
        usage_bad_value(&usage, flag, &error);
    *size = (int)count;
}

static void load_view(struct console *console, struct subscription *subscription)
{
    eventfd_t count;

    eventfd_read(subscription_fd(subscription), &count);
    console_set_view(console, subscription_view(subscription, &console->stale_reason));
}

static bool print_once(struct console *console, struct subscription *subscription, struct size size,
                       bool as_json, struct error *error)
{
    struct canvas canvas;

    while (console->view->lacks_jobs && !*console->stale_reason.text) {
        poll(&(struct pollfd){subscription_fd(subscription), POLLIN}, 1, -1);
        load_view(console, subscription);
    }
    if (console->view->lacks_jobs)
        return FAIL(error, "%s", console->stale_reason.text);
    if (as_json) {
        json_print(view_json_build(console->view, "", SIZE_MAX));
        return true;
    }
    console->is_single_frame = true;
    canvas_start(&canvas, size.rows, size.columns);
    frame_draw(console, &canvas);
    canvas_print(&canvas);
    canvas_free(&canvas);
    return true;
}

static void draw(struct console *console)
{
    struct size size = {24, 80};
    struct canvas canvas;

    screen_measure(&size.rows, &size.columns);
    canvas_start(&canvas, size.rows, size.columns);
    frame_draw(console, &canvas);
    screen_show(&canvas);
    canvas_free(&canvas);
}

static struct pollfd poll_of(const struct subcommand *child)
{
    return (struct pollfd){child->pid ? child->fd : -1, POLLIN};
}

/* Waits for input and handles it. Returns whether a new frame is needed at once. */
static bool await_change(struct console *console, struct subscription *subscription, int signal_fd,
                         int64_t until_us)
{
    enum {
        KEYS,
        SIGNALS,
        VIEW_CHANGE,
        PAGE,
        ACTIONS = PAGE + PAGE_COMMANDS,
        COUNT = ACTIONS + MOST_RUNNING_ACTIONS
    };
    struct pollfd fds[COUNT] = {
        {STDIN_FILENO, POLLIN}, {signal_fd, POLLIN}, {subscription_fd(subscription), POLLIN}};
    struct signalfd_siginfo signal;
    bool is_urgent = false, is_pasted;

    for (int i = PAGE; i < COUNT; i++)
        fds[i] = poll_of(i < ACTIONS ? &console->page.commands[i - PAGE]
                                     : &console->running[i - ACTIONS].child);
    poll(fds, COUNT, clock_timeout_ms(until_us));
    for (int i = 0; i < COUNT; i++) {
        is_urgent |= fds[i].revents && (i < PAGE || i >= ACTIONS);
        if (fds[i].revents && i >= ACTIONS)
            action_read(console, &console->running[i - ACTIONS]);
        else if (fds[i].revents && i >= PAGE)
            page_read(&console->page, i - PAGE);
    }
    /* Keys are handled before a new view, because they were meant for the rows on the screen. */
    for (int key; fds[KEYS].revents && !console->should_quit && (key = screen_key(&is_pasted));)
        (is_pasted ? keys_paste : keys_press)(console, key);
    if (fds[VIEW_CHANGE].revents)
        load_view(console, subscription);
    if (fds[SIGNALS].revents && read(signal_fd, &signal, sizeof(signal)) > 0)
        console->should_quit |= signal.ssi_signo != SIGWINCH;
    console->should_quit |= (fds[KEYS].revents & ~POLLIN) != 0;
    return is_urgent;
}

static bool interact(struct console *console, struct subscription *subscription,
                     struct error *error)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGWINCH};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (!screen_open(error))
        return false;
    atexit(screen_close);

    int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    while (!console->should_quit) {
        draw(console);

        int64_t drawn_us = clock_steady_us();
        int64_t until_us = drawn_us + SECOND_US - view_now_us(console->view) % SECOND_US;

        while (!await_change(console, subscription, signal_fd, until_us) &&
               clock_steady_us() < until_us)
            until_us = MIN(until_us, drawn_us + OUTPUT_PAUSE_US);
    }
    screen_close();
    close(signal_fd);
    return true;
}

static void console_free(struct console *console)
{
    /* Running actions are not stopped: what the operator confirmed is still carried out. */
    for (int i = 0; i < MOST_RUNNING_ACTIONS; i++)
        buffer_free(&console->running[i].child.output);
    for (int i = 0; i < TAB_COUNT; i++)
        listing_free(&console->listings[i]);
    listing_free(&console->preview);
    page_close(&console->page);
    view_release(console->view);
}

int main(int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct size size = {PIPED_ROWS, PIPED_COLUMNS};
    struct console console = {0};
    struct error error;

    flags_parse(&usage, argc, argv, values, 0, 0);
    choose_view(&console, values);
    screen_measure(&size.rows, &size.columns);
    take_size(values, ROWS, CONSOLE_LEAST_ROWS, MOST_ROWS, &size.rows);
    take_size(values, COLUMNS, CONSOLE_LEAST_COLUMNS, MOST_COLUMNS, &size.columns);
    crypto_start();

    struct subscription *subscription = subscription_open(&error);

    if (!subscription)
        die("%s", error.text);
    console.user = subscription_user(subscription)->name;
    console.is_operator = subscription_user(subscription)->role == ROLE__ROLE_OPERATOR;
    load_view(&console, subscription);

    bool is_done = values[ONCE] || values[JSON]
                       ? print_once(&console, subscription, size, values[JSON] != NULL, &error)
                       : interact(&console, subscription, &error);

    console_free(&console);
    subscription_close(subscription);
    if (!is_done)
        die("%s", error.text);
    return menu_finish(EXIT_SUCCESS);
}
