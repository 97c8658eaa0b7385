/*
 * Why a job waits, as one word. The words are Slurm's where Slurm has one, since scripts read them.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/*
 * Returns "NotLent", "NoDirectory" or "NoDiskSpace" if such obstacles keep the job off every open
 * node that could hold it, at the sites that do not refuse it. Otherwise returns NULL.
 */
const char *reasons_for_unusable_nodes(struct core *core, struct resource_request *request,
                                       const struct fit_query *query);

/* Returns the word for a job that is not running. Call queue_refresh first. */
const char *reasons_for_waiting(struct core *core, struct job *job, int64_t now_us);
