/* A job's figures in words, as `gpool queue` and `gpool show` both have them. */
#pragma once

#include "base/parse/units.h"
#include "tools/client/client.h"

struct short_text job_elapsed_text(const JobRecord *record, int64_t now_us);
struct short_text job_limit_text(const JobInfo *job, const char *none);
const char *job_gpus_text(struct arena *arena, const JobInfo *job);
