/* The user's signature over a submission, from the client through the broker to the worker. */
#pragma once

#include "proto/auth/merkle.h"
#include "proto/wire.pb-c.h"

/* The submission borrows `specs`, which are packed JobSpecs. */
Submission *submission_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                            const JobContext *context, blob *specs, size_t spec_count);
/*
 * Checks that this user signed the whole submission for this broker. Sets `*tree` to the Merkle
 * tree over its specs.
 */
bool submission_verify(struct arena *arena, const Submission *submission, const uint8_t *user_key,
                       blob broker_key, struct merkle_tree *tree, struct error *error);
/*
 * Unpacks a request whose signature has been verified, and checks that it is for this grid and this
 * context. With `is_remote`, for a node outside the user's site, `context` is only the public part.
 * Returns NULL on failure.
 */
JobRequest *request_unpack(struct arena *arena, const Signed *signed_message, blob broker_key,
                           blob context, bool is_remote, struct error *error);
/* Returns the part of a packed context that may go to other sites: all but the environment. */
blob context_public_part(const Signed *signed_message, blob context);
/* Returns an id that is equal for all copies of one signed request, and differs for any other. */
struct hash request_id(const Signed *signed_message);
