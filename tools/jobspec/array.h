/* Parses the value of --array, in Slurm's syntax. */
#pragma once

#include "proto/model/job_spec.h"

/*
 * Parses a value like 1,3,10-20:5%8 into the spec's throttle and ascending ranges, without repeats.
 */
bool array_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
