/* `gpool fetch`, and the fetch that `gpool run` makes when its job ends. */
#pragma once

#include "tools/submit/context.h"

/* Fetches the job's outputs into `folder`, and says what arrived or why nothing did. */
bool fetch_after_run(struct context *context, uint64_t job_id, const char *folder);

command command_fetch;
