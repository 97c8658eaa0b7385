#pragma once

#include "proto/model/job_spec.h"

/* Reads Slurm's --array forms into ascending ranges, without repeats. */
bool array_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
