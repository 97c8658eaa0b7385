/*
 * Checks what the broker says about a job's end against the ending that the job's node has signed.
 * Some ends have no ending, since only the broker knows of them: a job was cancelled while it
 * waited, or its node was lost. Those are accepted, but never as a success or with an exit code.
 */
#pragma once

#include "proto/auth/results.h"
#include "tools/client/signed_job.h"

/* Call this only for a sealed job. */
struct results_key signed_job_results_key(const struct signed_job *job);

struct checked_ending {
    const Ending *ending;   /* NULL if there is none, or if the job is not sealed */
    struct identity worker; /* the node that signed it */
};

/*
 * `record` describes the job, or an earlier attempt of it. The broker knows only a general reason
 * for some ends, so this also puts the node's whole reason into the record. `out` may be NULL.
 */
bool ending_check(const struct signed_job *job, struct arena *arena, JobRecord *record,
                  struct checked_ending *out, struct error *error);

/*
 * This is the part of ending_check that needs no signature, for a caller that verifies many at
 * once. `list` is what the worker has signed, and is NULL if the record has no ending.
 */
bool ending_check_content(const struct signed_job *job, struct arena *arena, JobRecord *record,
                          const EndingList *list, const Ending **out, struct error *error);
/* Sets the error for an end that is not genuine, and returns false. */
bool ending_reject(const struct signed_job *job, const char *cause, struct error *error);
