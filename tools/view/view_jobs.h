/* A view's jobs. Only those that are new, or have started or stopped, are read in full. */
#pragma once

#include "tools/client/client.h"
#include "tools/view/view.h"

/* `before` may be NULL. */
bool view_jobs_read(struct view *view, const struct view *previous, struct client *client,
                    struct error *error);
void view_jobs_copy(struct view *view, const struct view *previous);
