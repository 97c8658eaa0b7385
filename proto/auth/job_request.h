/* The user's signature over a submission, from the client through the broker to the worker. */
#pragma once

#include "proto/auth/merkle.h"
#include "proto/wire.pb-c.h"

struct submission_parts {
    const JobContext *context;
    blob *specs; /* packed JobSpecs, which the submission borrows */
    size_t spec_count;
    Recipient **recipients; /* the sites to which the context and the specs are sealed */
    size_t recipient_count;
};

Submission *submission_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                            const struct submission_parts *parts);
/*
 * Returns the request, or NULL unless this user signed the whole submission for this broker. Sets
 * `*tree` to the Merkle tree over its specs.
 */
JobRequest *submission_verify(struct arena *arena, const Submission *submission,
                              const uint8_t *user_key, blob broker_key, struct merkle_tree *tree,
                              struct error *error);
/* Unpacks a request whose signature has been verified. Returns NULL unless it is for this grid. */
JobRequest *request_unpack(struct arena *arena, const Signed *signed_message, blob broker_key,
                           struct error *error);
/*
 * Returns the context, still sealed, or NULL unless it is the one that was signed. A node outside
 * the user's site gets only the public part.
 */
JobContext *request_check_context(struct arena *arena, const JobRequest *request, blob context,
                                  bool is_public_part, struct error *error);
/* Checks that the spec is sealed if the request is, and then to every site that it allows. */
bool request_agrees_with_spec(const JobRequest *request, const JobSpec *spec, struct error *error);
/* Returns the assignment's spec, still sealed, or NULL unless it is the one that was signed. */
JobSpec *request_check_spec(struct arena *arena, const JobRequest *request,
                            const Assignment *assignment, struct error *error);
/* Returns the part of a packed context that may go to other sites: all but the environment. */
blob context_public_part(const Signed *signed_message, blob context);
/* Returns an id that is equal for all copies of one signed request, and differs for any other. */
struct hash request_id(const Signed *signed_message);
