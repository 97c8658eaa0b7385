/*
 * Fills in a view's jobs. To keep long queues cheap, a waiting job is read in full only if it is
 * new or has been requeued, and is otherwise copied from the previous view. A running job is also
 * read again now and then, for its run time.
 */
#pragma once

#include "tools/client/client.h"
#include "tools/view/view.h"

/* Reads the queue from the broker. `previous` may be NULL. */
bool view_jobs_read(struct view *view, const struct view *previous, struct client *client,
                    struct error *error);
/* Takes the jobs and their order from `previous`, for when the queue has not changed. */
bool view_jobs_copy(struct view *view, const struct view *previous, struct client *client,
                    struct error *error);
