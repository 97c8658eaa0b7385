/*
 * The packets between gpool-tunnel and the terminal server in a supervisor.
 *
 * The supervisor may be of an earlier release than gpool-tunnel, so no field may move.
 * status_file_layout.h pins the released layout.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TERMINAL_MAX_CLIENTS = 16
};

/* An abstract Unix socket, at which a supervisor opens terminals for the worker's porters. */
struct terminal_address {
    char text[40];
};

struct terminal_request {
    bool attach;   /* to the job's own terminal, or with `is_plain` to its standard input */
    bool is_plain; /* a socket instead of a terminal */
    uint16_t rows, columns;
    char type[72], command[4096];
};

/* A porter is greeted with one. One that opens a terminal comes with its master's descriptor. */
struct terminal_reply {
    enum {
        TERMINAL_OK,
        TERMINAL_SERVER_FULL,
        TERMINAL_EXITED,
        TERMINAL_TAKEN_OVER
    } kind;
    int32_t status; /* in a greeting, the init process of the job's sandbox, or 0 */
    char text[256];
};

/*
 * A request for a plain shell may come with a pipe for its standard error. The shell then gets
 * pipes for its other streams too. The reply brings the output's and has this status, and a second
 * reply brings the input's.
 */
enum {
    TERMINAL_INPUT_FOLLOWS = 1
};
