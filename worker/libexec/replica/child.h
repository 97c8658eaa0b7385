/* The user's program, which gpool-replica starts and outlives. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child {
    const char *name;
    pid_t pid;    /* 0 once it has ended */
    int ended_fd; /* readable when it may have ended */
    int status;   /* as waitpid gives it */
};

/* Starts the program, or exits if it cannot. For a descriptor of -1 it inherits that stream. */
struct child child_start(char **argv, int input, int output);
bool child_has_ended(struct child *child, bool waits);
/*
 * The replica's exit status. If the program ended by itself without serving, this logs `complaint`.
 */
int child_exit_status(const struct child *child, bool has_served, const char *complaint);
