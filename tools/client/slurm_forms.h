/* The values of --dependency and --signal, as Slurm spells them. */
#pragma once

#include "proto/job_spec.h"

/* afterok:12:13_4,after:9+30,singleton; with ? for commas, any one will do. */
bool dependency_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
const char *dependency_kind_name(DependencyKind kind);
/* [B:]SIGNAL[@SECONDS] */
bool signal_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
