#include "proto/files/paths_request.h"

#include <sodium.h>

#include "proto/model/job_spec.h"

#define PURPOSE_PATHS "gpool paths"

PathsRequest paths_request_make(struct arena *arena, const struct member *user, uint64_t job_id,
                                const uint8_t *job_key, struct patterns paths)
{
    PathsRequest request = PATHS_REQUEST__INIT;

    request.job_id = job_id;
    request.paths = (blob *)paths.all;
    request.n_paths = paths.count;
    if (job_key) {
        blob secret = codec_pack(arena, &request);
        struct hash hash = keyed_hash(job_key, PURPOSE_PATHS, secret.data, secret.len);

        request.n_paths = 0;
        request.sealed = seal(arena, job_key, blob_of_text(PURPOSE_PATHS), secret);
        request.paths_hash = blob_copy(arena, blob_of(hash.bytes, HASH_BYTES));
        request.user = user->membership->certificate;
    }
    request.broker_key = user->membership->grid->broker_key;
    request.user_key = key_blob(user->keys.public);
    randombytes_buf(&request.nonce, sizeof(request.nonce));
    return request;
}

Signed *paths_request_sign(struct arena *arena, const struct member *user,
                           const PathsRequest *request)
{
    return signed_make(arena, &user->keys, PURPOSE_PATHS, request);
}

const PathsRequest *paths_request_open(struct arena *arena, const Signed *request, blob broker_key,
                                       uint64_t job_id)
{
    const PathsRequest *body =
        request ? codec_unpack(arena, &paths_request__descriptor, request->body) : NULL;

    return body && body->job_id == job_id && blob_equal(body->broker_key, broker_key) &&
                   body->user_key.len == KEY_BYTES && body->paths_hash.len <= HASH_BYTES &&
                   signed_verify(request, body->user_key.data, PURPOSE_PATHS)
               ? body
               : NULL;
}

bool paths_request_read(struct arena *arena, const PathsRequest *request, blob job_key,
                        struct patterns *paths)
{
    const PathsRequest *secret = job_key.len ? NULL : request;
    blob plain;

    if (job_key.len == KEY_BYTES &&
        unseal(arena, job_key.data, blob_of_text(PURPOSE_PATHS), request->sealed, &plain))
        secret = codec_unpack(arena, &paths_request__descriptor, plain);
    if (!secret || secret->job_id != request->job_id || secret->n_paths > MOST_FETCH_PATTERNS)
        return false;
    for (size_t i = 0; i < secret->n_paths; i++)
        if (secret->paths[i].len >= PATH_MAX || blob_has_nul(secret->paths[i]))
            return false;
    *paths = (struct patterns){secret->paths, secret->n_paths};
    return true;
}

uint64_t paths_request_digest(struct arena *arena, const PathsRequest *request)
{
    PathsRequest lasting = *request;

    lasting.nonce = 0;
    lasting.sealed = (blob){0};
    return get_big_endian(hash_of(PURPOSE_PATHS, codec_pack(arena, &lasting)).bytes,
                          sizeof(uint64_t));
}
