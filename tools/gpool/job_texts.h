/* Texts for a job's run time, time limit and GPUs, shared by `gpool queue` and `gpool show`. */
#pragma once

#include "base/parse/units.h"
#include "tools/client/client.h"

struct short_text job_elapsed_text(const JobRecord *record, int64_t now_us);
/* `none` is the text for a job that has no time limit. */
struct short_text job_limit_text(const JobInfo *job, const char *none);
const char *job_gpus_text(struct arena *arena, const JobInfo *job);
