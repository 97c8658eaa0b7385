/* Matches the names of users and nodes that people give to Slurm's commands with the grid's. */
#pragma once

#include "tools/client/client.h"

/* Returns the grid's name for a user. People give $USER for themselves, whatever that name is. */
const char *names_grid_user(struct client *client, struct arena *arena, const char *typed);
/* Returns whether a node list has this node. A node of another site also matches without @SITE. */
bool names_include_node(const char *list, const char *node);
