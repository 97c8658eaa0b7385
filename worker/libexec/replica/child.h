/* The user's program, which gpool-replica starts and outlives. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct child {
    const char *name;
    pid_t pid;    /* 0 once it has ended */
    int ended_fd; /* readable when it may have ended */
    int status;   /* as waitpid gives it */
};

/* It inherits a stream for which the descriptor is -1. Exits if it cannot be run. */
struct child child_start(char **argv, int input, int output);
bool child_has_ended(struct child *child, bool waits);
/* What the replica exits with. `complaint` is said of one that ended by itself without serving. */
int child_verdict(const struct child *child, bool has_served, const char *complaint);
