#pragma once

#include "broker/core/model/job.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/sort_key.h"
#include "proto/wire.pb-c.h"

struct core;

bool core_quote(struct core *core, struct resource_request *request, Quote *quote,
                struct error *error);
/* Why an unstarted job waits, in Slurm's words. The queue must be fresh. */
const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us);
/* That word, if loans or its directory keep it off every open node that could hold it; or NULL. */
const char *core_reach_reason(struct core *core, struct job *job, int64_t now_us);
/* Why it waits, in full. Schedule first, so that the job is not about to start. */
void core_explain(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                  Explanation *out);
