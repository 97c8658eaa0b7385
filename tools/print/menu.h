/* Finds a subcommand by its name in a table, which also gives the help. */
#pragma once

#include "base/error.h"

struct context;

/* A subcommand gets its own name as argv[0], and returns the exit status. */
typedef int command(struct context *context, int argc, char **argv);

struct menu_item {
    const char *name;
    command *run;
    const char *summary;
    const char *heading; /* if set, a new group with this heading starts here in the help */
};

struct menu {
    const char *command, *summary, *example;
    const struct menu_item *items;
    size_t count;
};

/* Runs the item that argv[1] names, or prints the help. */
int menu_run(const struct menu *menu, struct context *context, int argc, char **argv);
/* Flushes standard output. Returns `status`, or a failure if the output could not be written. */
int menu_finish(int status);
