/*
 * What a job would find at the sites that its --site leaves out. Those sites learn nothing of it.
 */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/*
 * Calls `visit` for each such site that is the user's own or trusts it, with the query that the job
 * would have if it named only that site.
 */
void other_sites_each(struct core *core, const struct fit_query *query,
                      void (*visit)(void *context, const char *site, const struct fit_query *there),
                      void *context);
/*
 * If the nodes or rules of the job's sites could never run it but those of another could, adds the
 * --site that would work to `message`.
 */
void other_sites_advise(struct core *core, uint32_t user_id, struct resource_request *request,
                        int64_t now_us, struct error *message);
/*
 * Returns true if no node at the job's sites could ever run it, and puts the cause and that advice
 * in `message`.
 */
bool other_sites_explain_misfit(struct core *core, const struct job *job, int64_t now_us,
                                struct error *message);
