/* Builds the fit query of a job, from its request, its user's state and the rules. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Also resolves the job's request, and drops its user's node exclusions that have run out. */
struct fit_query fit_query_for_job(struct core *core, struct job *job, int64_t now_us);
/* Builds the query of a job that the user might submit now. All their node exclusions apply. */
struct fit_query fit_query_for_new_job(struct core *core, uint32_t user_id,
                                       struct resource_request *request, int64_t now_us);
/*
 * Returns the most headroom that the job can leave and still fit on some open node. The other
 * fields of `query` must be set.
 */
enum headroom headroom_choose(const struct cluster *cluster, struct resource_request *request,
                              struct fit_query query);
