/* Makes an executor of a program that answers a line with a line. */
#pragma once

#include "proto/tasks/grant.h"

/* Returns the replica's exit status, once the program has ended. argv[-1] may be overwritten. */
int lines_serve(const struct service_key *key, char **argv);
