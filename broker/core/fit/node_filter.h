/*
 * The one test of whether a job may use a node at all, whatever else runs there. The scheduler,
 * `gpool why`, the reason words and the listings of free GPUs all go through it, so a new rule
 * about where jobs may run belongs here.
 */
#pragma once

#include "broker/core/fit/fit_query.h"

/*
 * What keeps a job off a node. If several apply, the first in this list is the one reported.
 * node_filter finds those up to OBSTACLE_EXCLUDED, except OBSTACLE_CLOSED. The others depend on the
 * node's present state, and explain/obstacles.h finds them.
 */
enum obstacle {
    OBSTACLE_RULED_OUT,     /* the job's --nodelist, --exclude or --constraint rules the node out */
    OBSTACLE_SIZE,          /* the node would be too small even if it were empty */
    OBSTACLE_NOT_LENT,      /* no loan to the job's site covers it */
    OBSTACLE_NO_DIRECTORY,  /* the node cannot see the job's working directory */
    OBSTACLE_NO_DISK_SPACE, /* the node recently had no room for the job's files */
    OBSTACLE_CLOSED,        /* the node is unreachable, drained or set aside */
    OBSTACLE_LIMIT,         /* a limit or rule of the node's site stops the job */
    OBSTACLE_EXCLUDED,      /* the user is excluded from the node */
    OBSTACLE_FOREIGN,       /* programs outside gpool use the GPUs */
    OBSTACLE_RESERVED,      /* an operator has reserved the node for others */
    OBSTACLE_BUSY,          /* running jobs have what it needs */
    OBSTACLE_HEADROOM,      /* what is free must be left for unused GPUs */
    OBSTACLE_HELD,          /* what is free is held for a job ahead in the queue */
    OBSTACLE_NONE,
    OBSTACLE_KINDS
};

/* The group must be of one of the request's candidates. */
enum obstacle node_filter(const struct fit_query *query, const struct gpu_group *group);
/* Whether the job may use none of a candidate's nodes, so that they need not be tried. */
bool node_filter_denies_all(const struct fit_query *query, const struct candidate *candidate);
