/* A view as JSON. It holds nothing of a job that `gpool queue` would keep from other users. */
#pragma once

#include "tools/print/json.h"
#include "tools/view/view.h"

/* With the first jobs whose id, user, name or node contains `sought`, in any case. */
json_t *view_json_build(const struct view *view, const char *search, size_t most_jobs);
