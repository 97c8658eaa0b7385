/* Explains why a job can never run, when it is refused or waits for that reason. */
#pragma once

#include "base/error.h"
#include "broker/core/model/request.h"

/* For a request that fails fit_ever: says why, and which node comes closest to it. */
void never_fits_explain(const struct cluster *cluster, const struct resource_request *request,
                        struct error *error);
