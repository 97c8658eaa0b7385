/* The parts of `gpool run` that srun takes too: see struct submitter. */
#pragma once

#include "tools/gpool/submit.h"

/* Exits on an option that only a queued job takes. */
void run_check_options(const struct usage *usage, const char **values);
bool run_finish(struct context *context, struct draft *draft, JobSpec *spec, const char **values);
int run_attend(struct context *context, struct draft *draft, const JobSpec *spec);
