/* A user's signed request for further paths from the copy that one of their jobs ran in. */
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
/* NULL unless the key that it names has signed it for this job. The caller checks whose that is. */
const PathsRequest *paths_request_open(struct arena *arena, const Signed *request, blob broker_key,
                                       uint64_t job_id);
/* The same for all requests for the same paths, so that a second fetch resumes the first. */
uint64_t paths_request_digest(struct arena *arena, const PathsRequest *request);
