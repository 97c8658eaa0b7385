/* Valid things to make seeds from, and the checks of a job that several harnesses share. */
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
/* SAMPLE_USER's, through an operator's invitation. */
Certificate *sample_certificate(struct arena *arena);
/* With nearly every field set. `array` is the value of --array, or NULL. */
JobSpec *sample_spec(struct arena *arena, const char *array);
JobContext *sample_context(struct arena *arena);

/* For a valid spec: its tasks and their indices correspond, and each has its files. */
void check_spec(struct arena *arena, const JobSpec *spec);
/* For a valid job: its supervisor's order holds just the strings that its header counts. */
void check_launch(struct arena *arena, const JobSpec *spec, const JobContext *context);
