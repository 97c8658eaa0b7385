/* What a job's owner reaches through a porter: the job's terminal or input, and further shells. */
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
    int fd;           /* -1 once the porter has gone */
    pid_t shell;      /* or 0 */
    bool is_attached; /* to the job's own terminal */
    bool sends_input;
};

struct terminal_server {
    int fd;
    int master, slave; /* of the job's own terminal, or -1 */
    struct input input;
    struct terminal_client clients[TERMINAL_MAX_CLIENTS];
    int count;
};

struct job;

#define TERMINAL_SERVER_CLOSED                                                                     \
    {                                                                                              \
        -1, -1, -1, INPUT_NONE                                                                     \
    }

/* Makes the job's terminal or its input pipe, if the order asks for one. */
bool terminals_make_streams(struct job *job, struct error *error);
/* Listens, if the worker has asked for that. */
void terminals_open_if_wanted(struct job *job);
/* Fills up to TERMINALS_POLL_ITEMS, and returns how many. */
int terminals_poll_items(const struct terminal_server *terminals, struct pollfd *items);
void terminals_serve(struct job *job, const struct pollfd *items, int count);
void terminals_note_exit(struct terminal_server *terminals, pid_t pid, int exit_code);
/* An interactive shell ignores SIGTERM. */
void terminals_hang_up_shells(const struct terminal_server *terminals);
/* What nobody has read from the job's own terminal goes to its log. */
void terminals_close(struct job *job);
