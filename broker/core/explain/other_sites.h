/* What a job would find at the sites that its --site leaves out. Nothing here tells those sites. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/*
 * Calls `visit` for each of those sites that is its user's own or trusts it, with the job as the
 * scheduler would try it if it named only that site.
 */
void other_sites_each(struct core *core, const struct fit_query *query,
                      void (*visit)(void *context, const char *site, const struct fit_query *there),
                      void *context);
/*
 * If no node of the job's sites could ever hold it and one elsewhere could, adds to `message` the
 * --site that would work.
 */
void other_sites_advise(struct core *core, uint32_t user_id, struct resource_request *request,
                        int64_t now_us, struct error *message);
/*
 * For a job that no node of its sites could ever hold, gives the cause with that advice, and
 * returns true.
 */
bool other_sites_explain_misfit(struct core *core, const struct job *job, int64_t now_us,
                                struct error *message);
