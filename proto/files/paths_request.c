#include "proto/files/paths_request.h"

#include "proto/model/job_spec.h"

#define PURPOSE_PATHS "gpool paths"

Signed *paths_request_make(struct arena *arena, const struct member *user, uint64_t job_id,
                           struct patterns paths, uint64_t nonce)
{
    PathsRequest request = PATHS_REQUEST__INIT;

    request.broker_key = user->membership->grid->broker_key;
    request.user_key = key_blob(user->keys.public);
    request.job_id = job_id;
    request.paths = (blob *)paths.all;
    request.n_paths = paths.count;
    request.nonce = nonce;
    return signed_make(arena, &user->keys, PURPOSE_PATHS, &request);
}

const PathsRequest *paths_request_open(struct arena *arena, const Signed *request, blob broker_key,
                                       uint64_t job_id)
{
    const PathsRequest *body =
        request ? codec_unpack(arena, &paths_request__descriptor, request->body) : NULL;

    if (!body || body->job_id != job_id || !blob_equal(body->broker_key, broker_key) ||
        body->user_key.len != KEY_BYTES || body->n_paths > MOST_FETCH_PATTERNS)
        return NULL;
    for (size_t i = 0; i < body->n_paths; i++)
        if (body->paths[i].len >= PATH_MAX || blob_has_nul(body->paths[i]))
            return NULL;
    return signed_verify(request, body->user_key.data, PURPOSE_PATHS) ? body : NULL;
}

uint64_t paths_request_digest(struct arena *arena, const PathsRequest *request)
{
    PathsRequest without_nonce = *request;

    without_nonce.nonce = 0;
    return get_big_endian(hash_of(PURPOSE_PATHS, codec_pack(arena, &without_nonce)).bytes,
                          sizeof(uint64_t));
}
