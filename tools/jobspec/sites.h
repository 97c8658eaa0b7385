/* The sites at which a job may run. It stays at its user's site unless that user allows more. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/client/client.h"

/* Reads the value of --site: a list of names, or "any". "@NAME" is always a site's name. */
bool job_sites_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/* Fills in the default site, and marks the job as portable if it may run at another site. */
void job_sites_resolve(struct arena *arena, const struct client *client, JobSpec *spec);
