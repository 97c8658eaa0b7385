/* A view as JSON. Of each job it has only what `gpool queue` shows to other users. */
#pragma once

#include "tools/print/json.h"
#include "tools/view/view.h"

/*
 * Lists the first `most_jobs` jobs whose id, user, name or node contains `search`, ignoring case.
 */
json_t *view_json_build(const struct view *view, const char *search, size_t most_jobs);
