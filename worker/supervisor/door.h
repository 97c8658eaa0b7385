/* Terminals in a job: its own, and the shells that its owner opens through a porter. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    DOOR_MOST_VISITORS = 16,
    DOOR_POLL_ITEMS = 1 + DOOR_MOST_VISITORS
};

struct visitor {
    int fd;      /* -1 once the porter has gone */
    pid_t shell; /* or 0 */
    bool is_attached;
};

struct door {
    int fd;
    int master, slave; /* of the job's own terminal, or -1 */
    struct visitor visitors[DOOR_MOST_VISITORS];
    int count;
};

struct task;

bool door_make_terminal(struct task *task, struct error *error);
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
