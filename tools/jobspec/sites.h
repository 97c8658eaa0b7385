/* The sites at which a job may run. It stays at its user's site unless that user allows more. */
#pragma once

#include "proto/auth/job_request.h"
#include "proto/model/job_spec.h"
#include "tools/client/client.h"

/* Reads the value of --site: a list of names, or "any". "@NAME" is always a site's name. */
bool job_sites_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/*
 * Fails if the value of --site has a name that the user's own site had before a move. A script that
 * meant to keep its job at home would send it to a stranger. `client` and `text` may be NULL.
 */
bool job_sites_are_unambiguous(const struct client *client, const char *text, struct error *error);
/* Fills in the default site, and marks the job as portable if it may run at another site. */
void job_sites_resolve(struct arena *arena, const struct client *client, JobSpec *spec);

/* The sites that the jobs of one submission allow. The owner frees `named`. */
struct job_sites {
    VEC(char *) named;
    bool has_any; /* some job has --site any */
};

void job_sites_note(struct job_sites *sites, struct arena *arena, const JobSpec *spec);
/* Finds the sealing keys of those sites, and seals and signs the submission. NULL on failure. */
Submission *job_sites_seal(const struct job_sites *sites, struct arena *arena,
                           struct client *client, const struct submission_parts *parts,
                           struct error *error);
