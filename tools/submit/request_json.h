/* The JSON that --dry-run prints. As in tools/print/json.h, no field may be renamed or removed. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/print/json_out.h"

json_t *json_of_request(const JobSpec *spec, const JobContext *context);
