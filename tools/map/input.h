/* Reads a task a line, without ever waiting, so that results flow while the input is slow. */
#pragma once

#include <poll.h>

#include "base/error.h"
#include "tools/tasks/window.h"

struct map_input {
    struct pollfd poll;
    struct buffer text;
    size_t at, searched; /* the next line's start, and how far there is no end to it */
    bool would_block;    /* until `poll` says otherwise */
    bool is_at_eof, is_over;
    struct error error; /* that ended it early */
};

/* Gives the window those that are there. Returns whether it could give more at once. */
bool map_input_read(struct map_input *input, struct window *window);
