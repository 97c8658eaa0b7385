#include "tools/console/screen.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    ESCAPE_DELAY_MS = 50,
    DEFAULT_COLOUR = -1,
    REDRAW_KEY = 'l' & 0x1f,
    PASTE_START = KEY_MAX + 1000,
    PASTE_END
};

static const struct look {
    short foreground, background;
    attr_t with_colour, without;
} looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {DEFAULT_COLOUR, DEFAULT_COLOUR},
    [STYLE_FAINT] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_DIM, A_DIM},
    [STYLE_STRONG] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_BAR] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD | A_UNDERLINE, A_BOLD | A_UNDERLINE},
    [STYLE_CHOSEN] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_REVERSE, A_REVERSE},
    [STYLE_KEY] = {COLOR_CYAN, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_GOOD] = {COLOR_GREEN, DEFAULT_COLOUR},
    [STYLE_BUSY] = {COLOR_WHITE, COLOR_BLUE, A_BOLD},
    [STYLE_IDLE] = {COLOR_BLACK, COLOR_YELLOW, 0, A_BOLD},
    [STYLE_FOREIGN] = {COLOR_WHITE, COLOR_MAGENTA, A_BOLD, A_BOLD},
    [STYLE_ALARM] = {COLOR_WHITE, COLOR_RED, A_BOLD, A_BOLD | A_UNDERLINE},
};

static SCREEN *terminal;
static bool has_colour, is_pasting;

bool screen_open(struct error *error)
{
    static const char *const ends[][2] = {
        {"\033[1~", "\033[4~"}, {"\033[H", "\033[F"}, {"\033OH", "\033OF"}};
    const char *no_colour = getenv("NO_COLOR"), *name = getenv("TERM");

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return FAIL(error, "the console needs a terminal; --once prints one frame without one");
    /* A server often has no locale set, or lacks the one that ssh has passed on. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    /* A server also often lacks the terminfo entry of a newer terminal. */
    if (!(terminal = newterm(NULL, stdout, stdin)))
        terminal = newterm("xterm", stdout, stdin);
    if (!terminal || !tigetstr("cup")) {
        screen_close();
        return FAIL(error, "the terminal '%s' cannot move its cursor; set TERM, or give --once",
                    name ? name : "");
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    /* Terminals send different codes for Home and End, often not those in their terminfo. */
    for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
        define_key(ends[i][0], KEY_HOME);
        define_key(ends[i][1], KEY_END);
    }
    define_key("\033[200~", PASTE_START);
    define_key("\033[201~", PASTE_END);
    has_colour = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
                 use_default_colors() == OK;
    for (int style = 1; has_colour && style < STYLE_COUNT; style++)
        init_pair((short)style, looks[style].foreground, looks[style].background);
    return true;
}

void screen_close(void)
{
    if (!terminal)
        return;
    endwin();
    fputs("\033[?2004l", stdout);
    fflush(stdout);
    delscreen(terminal);
    terminal = NULL;
}

void screen_measure(int *rows, int *columns)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col) {
        *rows = size.ws_row;
        *columns = size.ws_col;
    }
}

void screen_show(const struct canvas *canvas)
{
    if (is_term_resized(canvas->rows, canvas->columns))
        resizeterm(canvas->rows, canvas->columns);
    erase();
    for (int row = 0; row < canvas->rows; row++) {
        const struct cell *cell = canvas_row(canvas, row);

        for (int column = 0; column < canvas->columns; column++, cell++) {
            const struct look *look = &looks[cell->style];

            attr_set(has_colour ? look->with_colour : look->without, has_colour ? cell->style : 0,
                     NULL);
            mvaddstr(row, column, cell->bytes);
        }
    }
    refresh();
    /* Turns on bracketed paste. It is repeated for each frame, as Ctrl-Z turns it off. */
    fputs("\033[?2004h", stdout);
    fflush(stdout);
}

void screen_discard_keys(void)
{
    flushinp();
    is_pasting = false;
}

/*
 * Skips the rest of an unknown key's escape sequence, which would otherwise be taken for commands.
 * Returns false if the escape was the Esc key.
 */
static bool skip_sequence(void)
{
    int byte = getch();

    if (byte != '[' && byte != 'O') {
        if (byte != ERR)
            ungetch(byte);
        return false;
    }
    while ((byte = getch()) != ERR && (byte < '@' || byte == '['))
        continue;
    return true;
}

int screen_key(bool *is_pasted)
{
    static const int named[][2] = {
        {KEY_UP, PRESS_UP},       {KEY_DOWN, PRESS_DOWN},       {KEY_LEFT, PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT}, {KEY_PPAGE, PRESS_PAGE_UP},   {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},   {KEY_END, PRESS_END},         {KEY_BTAB, PRESS_BACK_TAB},
        {KEY_ENTER, PRESS_ENTER}, {KEY_BACKSPACE, PRESS_ERASE}, {KEY_F(1), '?'}};
    wint_t key;

    for (int kind; (kind = get_wch(&key)) != ERR;) {
        if (kind == KEY_CODE_YES && (key == PASTE_START || key == PASTE_END))
            is_pasting = key == PASTE_START;
        *is_pasted = is_pasting;
        if (kind == OK && key == PRESS_ESCAPE && skip_sequence())
            continue;
        if (kind == OK && key == REDRAW_KEY)
            clearok(curscr, TRUE);
        else if (kind == OK && key)
            return key == '\b' ? PRESS_ERASE : (int)key;
        for (size_t i = 0; kind == KEY_CODE_YES && i < ARRAY_LEN(named); i++)
            if (named[i][0] == (int)key)
                return named[i][1];
    }
    return PRESS_NONE;
}

int64_t screen_key_destination(int key, size_t from, size_t count, size_t page)
{
    int64_t to = (int64_t)from;

    if (key == PRESS_UP || key == 'k')
        to--;
    else if (key == PRESS_DOWN || key == 'j')
        to++;
    else if (key == PRESS_PAGE_UP)
        to -= (int64_t)page;
    else if (key == PRESS_PAGE_DOWN || key == ' ')
        to += (int64_t)page;
    else if (key == PRESS_HOME || key == 'g')
        to = 0;
    else if (key == PRESS_END || key == 'G')
        to = (int64_t)count;
    else
        return -1;
    return MAX(MIN(to, (int64_t)count - 1), 0);
}
