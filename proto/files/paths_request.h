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

/* Returns a request with a new nonce. `job_key` is NULL if the job is not sealed. */
PathsRequest paths_request_make(struct arena *arena, const struct member *user, uint64_t job_id,
                                const uint8_t *job_key, struct patterns paths);
Signed *paths_request_sign(struct arena *arena, const struct member *user,
                           const PathsRequest *request);
/*
 * Returns the request, or NULL unless it is for this job and signed by the key that it names. The
 * caller must check whose key that is.
 */
const PathsRequest *paths_request_open(struct arena *arena, const Signed *request, blob broker_key,
                                       uint64_t job_id);
/* Gives the paths of an opened request. `job_key` is empty if the job is not sealed. */
bool paths_request_read(struct arena *arena, const PathsRequest *request, blob job_key,
                        struct patterns *paths);
/* Returns a hash that is equal for requests for the same paths, so that a fetch can be resumed. */
uint64_t paths_request_digest(struct arena *arena, const PathsRequest *request);
