/* Matches the names of users and nodes that people give to Slurm's commands with the grid's. */
#pragma once

#include "tools/client/client.h"

/* Returns the grid's name for a user. People give $USER for themselves, whatever that name is. */
const char *names_grid_user(struct client *client, struct arena *arena, const char *typed);

/* A list of nodes that someone has typed. */
struct typed_nodes {
    struct client *client;
    struct arena *arena;
    const char *list;
    const NodeList *grid;
    NodeInfo **sorted;
};

/* A `list` of NULL has every node. If `grid` is NULL, the nodes are asked for if they are needed.
 */
struct typed_nodes names_typed_nodes(struct client *client, struct arena *arena, const char *list,
                                     const NodeList *grid);
/*
 * Returns whether the list has this node. A plain name means the node at the user's site, or if
 * that site has none of the name, those of any site.
 */
bool names_include_node(struct typed_nodes *typed, const char *node, const char *site);
