/* Valid keys, certificates and jobs to make seeds from, and checks that several harnesses share. */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/model/job_spec.h"
#include "tests/fuzz/fuzz.h"

enum sample_party {
    SAMPLE_BROKER,
    SAMPLE_SITE,
    SAMPLE_OPERATOR,
    SAMPLE_INVITATION,
    SAMPLE_USER,
    SAMPLE_PARTY_COUNT
};

const struct keys *sample_keys(enum sample_party party);
Grid *sample_grid(struct arena *arena);
/* Returns the certificate of SAMPLE_USER, who joined by an operator's invitation. */
Certificate *sample_certificate(struct arena *arena);
/* Returns a spec with nearly every field set. `array` is the value of --array, or NULL. */
JobSpec *sample_spec(struct arena *arena, const char *array);
JobContext *sample_context(struct arena *arena);

/* Checks that a valid spec's tasks and indices correspond, and that each task has output paths. */
void check_spec(struct arena *arena, const JobSpec *spec);
/* Checks that a valid job's LaunchSpec can be decoded, and has its script and its arguments. */
void check_launch(struct arena *arena, const JobSpec *spec, const JobContext *context);
