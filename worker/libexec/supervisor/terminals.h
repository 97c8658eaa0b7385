/* What a job's owner reaches through a porter: the job's terminal or input, and further shells. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "worker/libexec/supervisor/input.h"

enum {
    DOOR_MOST_VISITORS = 16,
    DOOR_POLL_ITEMS = 2 + DOOR_MOST_VISITORS
};

/*
 * A request for a plain shell may come with a pipe for its standard error. The shell then gets
 * pipes for its other streams too. The reply brings the output's and has this status, and a second
 * reply brings the input's.
 */
enum {
    DOOR_INPUT_FOLLOWS = 1
};

struct visitor {
    int fd;           /* -1 once the porter has gone */
    pid_t shell;      /* or 0 */
    bool is_attached; /* to the job's own terminal */
    bool sends_input;
};

struct door {
    int fd;
    int master, slave; /* of the job's own terminal, or -1 */
    struct input input;
    struct visitor visitors[DOOR_MOST_VISITORS];
    int count;
};

struct task;

#define DOOR_CLOSED                                                                                \
    {                                                                                              \
        -1, -1, -1, INPUT_NONE                                                                     \
    }

/* Makes the job's terminal or its input pipe, if the order asks for one. */
bool door_make_streams(struct task *task, struct error *error);
/* Listens, if the worker has asked for that. */
void door_open_if_wanted(struct task *task);
/* Fills up to DOOR_POLL_ITEMS, and returns how many. */
int door_poll_items(const struct door *door, struct pollfd *items);
void door_serve(struct task *task, const struct pollfd *items, int count);
void door_note_exit(struct door *door, pid_t pid, int exit_code);
/* An interactive shell ignores SIGTERM. */
void door_hang_up_shells(const struct door *door);
/* What nobody has read from the job's own terminal goes to its log. */
void door_close(struct task *task);
