/* Turns an admitted job into a supervisor's order: its command, environment and files. */
#pragma once

#include "worker/admission.h"

struct launch_site {
    const char *node;
    const Inventory *inventory;
    const char *log; /* the path of the job's log, without its stream */
};

/* False if the assignment names a GPU that this node does not have. */
bool launch_order(struct buffer *order, struct arena *arena, const Assignment *assignment,
                  const struct admitted *job, const struct launch_site *site);
