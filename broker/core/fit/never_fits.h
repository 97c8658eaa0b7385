/* Explains why a job can never run, when it is refused or waits for that reason. */
#pragma once

#include "base/error.h"
#include "broker/core/model/request.h"

/* For a request that fails fit_ever: says why, and which node comes closest to it. */
void never_fits_explain(struct request_table *requests, const struct resource_request *request,
                        struct error *error);
/* Does the same for one of its sites, where it fails. */
void never_fits_explain_at(struct request_table *requests, const struct resource_request *request,
                           const struct site *site, struct error *error);
