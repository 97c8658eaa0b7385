/*
 * Fills in a view's jobs. To keep long queues cheap, a job is read in full only if it is new or has
 * started or stopped. The rest is copied from the previous view.
 */
#pragma once

#include "tools/client/client.h"
#include "tools/view/view.h"

/* Reads the queue from the broker. `previous` may be NULL. */
bool view_jobs_read(struct view *view, const struct view *previous, struct client *client,
                    struct error *error);
/* Copies all jobs, for when the queue has not changed. */
void view_jobs_copy(struct view *view, const struct view *previous);
