/* Serves tasks with a program that answers each line of input with a line of output. */
#pragma once

#include "proto/tasks/access_token.h"

/* These return the replica's exit status, once the program has ended. */

/* The program gets one task at a time, and its result is what it prints until it reads again. */
int lines_serve(const struct service_key *key, char **argv);
/* The program gets many tasks at a time, each after an id that it repeats before the result. */
int lines_serve_with_ids(const struct service_key *key, char **argv);
