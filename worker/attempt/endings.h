/* Seals and signs what an outcome says about a sealed job. See proto/auth/results.h. */
#pragma once

#include "proto/auth/results.h"
#include "worker/attempt/worker_state.h"

/* The endings that one signature will cover, of which there may be ENDING_LIST_MOST. */
struct ending_batch {
    struct worker *worker;
    struct arena *arena;
    SignedEnding *endings[ENDING_LIST_MOST];
    struct hash hashes[ENDING_LIST_MOST];
    size_t count;
};

/*
 * Encrypts the outcome's tails, gives it an ending, and leaves it a reason that the broker may
 * read. It does nothing unless the job is sealed. `record` is NULL if the attempt was refused.
 */
void endings_add(struct ending_batch *batch, const AttemptRecord *record, Outcome *outcome);
/* Completes the endings that have been added. Call it before their outcomes are sent. */
void endings_sign(struct ending_batch *batch);
