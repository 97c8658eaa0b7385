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

/* The name of the abstract Unix socket at which a supervisor's terminal server listens. */
struct terminal_address {
    char text[40];
};

/* Asks for a new shell that runs `command`, or to attach to the job itself. */
struct terminal_request {
    bool attach;   /* to the job's own terminal, or with `is_plain` to its standard input */
    bool is_plain; /* a socket instead of a terminal */
    uint16_t rows, columns;
    char type[72], command[4096];
};

/*
 * The server greets each client with a reply, answers each request with one, and sends one when a
 * shell ends. The answer to a request passes the descriptor of the terminal's master.
 */
struct terminal_reply {
    enum {
        TERMINAL_OK,
        TERMINAL_SERVER_FULL,
        TERMINAL_EXITED,
        TERMINAL_TAKEN_OVER
    } kind;
    int32_t status; /* an exit code; in a greeting, the init process of the job's sandbox, or 0 */
    char text[256];
};

/*
 * A request for a plain shell may pass a pipe for the shell's standard error. The shell then gets
 * pipes for its other streams too. The reply has this status and passes the output's pipe, and a
 * second reply passes the input's.
 */
enum {
    TERMINAL_INPUT_FOLLOWS = 1
};
