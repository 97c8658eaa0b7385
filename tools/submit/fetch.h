/* gpool fetch, and the fetching that gpool run shares with it. */
#pragma once

#include "tools/submit/context.h"

/* Says what came, or why nothing did. */
bool fetch_after_run(struct context *context, uint64_t job_id, const char *folder);

command command_fetch;
