/*
 * A user's signed request to fetch more paths from the private copy in which one of their jobs ran.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/files/paths.h"
#include "proto/wire.pb-c.h"

enum {
    /*
     * Outputs of up to this size are downloaded whole to get at a part of them. For larger ones
     * the node keeps its copy, so that a part can be fetched alone.
     */
    SMALL_OUTPUTS_BYTES = 16 * 1024 * 1024
};

Signed *paths_request_make(struct arena *arena, const struct member *user, uint64_t job_id,
                           struct patterns paths, uint64_t nonce);
/*
 * Returns the request, or NULL unless it is for this job and signed by the key that it names. The
 * caller must check whose key that is.
 */
const PathsRequest *paths_request_open(struct arena *arena, const Signed *request, blob broker_key,
                                       uint64_t job_id);
/* Returns a hash that is equal for requests for the same paths, so that a fetch can be resumed. */
uint64_t paths_request_digest(struct arena *arena, const PathsRequest *request);
