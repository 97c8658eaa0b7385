/* The user's signature over a submission, from the client through the broker to the worker. */
#pragma once

#include "proto/auth/merkle.h"
#include "proto/wire.pb-c.h"

/* The submission borrows `specs`, which are packed JobSpecs. */
Submission *submission_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                            const JobContext *context, blob *specs, size_t spec_count);
/* Checks that this user signed all of it for this broker, and gives the tree over its specs. */
bool submission_verify(struct arena *arena, const Submission *submission, const uint8_t *user_key,
                       blob broker_key, struct merkle_tree *tree, struct error *error);
/*
 * Unpacks a request whose signature holds, and checks its grid and context: at another site than
 * its user's, the context's public part. NULL on failure.
 */
JobRequest *request_unpack(struct arena *arena, const Signed *sealed, blob broker_key, blob context,
                           bool is_remote, struct error *error);
/* All of a packed context but its environment. */
blob context_public_part(const Signed *sealed, blob context);
/* The same for every copy of one signed request, and for no other. */
struct hash request_id(const Signed *sealed);
