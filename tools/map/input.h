/* Reads one task from each line of input. It never blocks, so slow input holds up no results. */
#pragma once

#include <poll.h>

#include "base/error.h"
#include "tools/tasks/window.h"

struct map_input {
    struct pollfd poll;
    struct buffer text;
    /*
     * Offsets into `text`: where the next line starts, and how far it is known to have no newline.
     */
    size_t at, searched;
    bool would_block; /* there is nothing to read until `poll.revents` is set */
    /* The input is over once its last line is in the window, or after an error. */
    bool is_at_eof, is_over;
    struct error error; /* why the input ended early, or empty */
};

/* Adds the lines that are available to the window. Returns whether more could be added at once. */
bool map_input_read(struct map_input *input, struct window *window);
