/*
 * Whether a job may be submitted. Each of its sites judges it by its own rules and nodes, and it is
 * refused only if they all refuse it.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Whether a site's rules and nodes would ever let the user run the job, whatever else they run. */
bool admission_site_allows(struct core *core, const struct site *site, const struct user *user,
                           struct resource_request *request, struct error *error);
/*
 * Whether any of the job's sites does. If not, `error` has each site's cause. While none of them
 * has a node, only the rules count. With `adding`, the site must also have room for those jobs
 * under its limit on submitted ones; it is NULL otherwise.
 */
bool admission_allows(struct core *core, const struct user *user, struct resource_request *request,
                      const outline_counts *adding, struct error *error);
/* Returns how many of the jobs could run in this QoS of this site. */
uint64_t admission_count(struct core *core, const struct user *user, const outline_counts *counts,
                         struct site_qos where);
