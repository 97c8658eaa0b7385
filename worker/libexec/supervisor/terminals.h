/*
 * The terminal server. Through gpool-tunnel it gives a job's user the job's own terminal or
 * standard input, or further shells. worker/ipc/terminal.h has its packets.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "worker/ipc/terminal.h"
#include "worker/libexec/supervisor/input.h"

enum {
    TERMINALS_POLL_ITEMS = 2 + TERMINAL_MAX_CLIENTS
};

struct terminal_client {
    int fd;           /* -1 once the client has disconnected */
    pid_t shell;      /* the shell that was started for it, or 0 */
    bool is_attached; /* to the job's own terminal */
    bool sends_input;
};

struct terminal_server {
    int fd;
    int master, slave; /* the two ends of the job's own terminal, or -1 */
    struct input input;
    struct terminal_client clients[TERMINAL_MAX_CLIENTS];
    int count;
};

struct job;

#define TERMINAL_SERVER_CLOSED                                                                     \
    {                                                                                              \
        -1, -1, -1, INPUT_NONE                                                                     \
    }

/* Makes the job's terminal or its input pipe, if its spec asks for one. */
bool terminals_make_streams(struct job *job, struct error *error);
/* Starts to listen, if the worker has asked for that in the status file. */
void terminals_open_if_wanted(struct job *job);
/* Fills in at most TERMINALS_POLL_ITEMS for poll and terminals_serve, and returns how many. */
int terminals_poll_items(const struct terminal_server *terminals, struct pollfd *items);
void terminals_serve(struct job *job, const struct pollfd *items, int count);
/* If this process was a client's shell, sends that client the exit code. */
void terminals_note_exit(struct terminal_server *terminals, pid_t pid, int exit_code);
/* Sends SIGHUP to the clients' shells, since an interactive shell ignores SIGTERM. */
void terminals_hang_up_shells(const struct terminal_server *terminals);
/* Disconnects the clients. If none was attached, the terminal's unread output goes to the log. */
void terminals_close(struct job *job);
