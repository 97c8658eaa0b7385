/* A view's jobs. Only those that are new, or have started or stopped, are read in full. */
#pragma once

#include "tools/client/client.h"
#include "tools/view/view.h"

/* `before` may be NULL. */
bool view_read_jobs(struct view *view, const struct view *before, struct client *client,
                    struct error *error);
void view_copy_jobs(struct view *view, const struct view *before);
