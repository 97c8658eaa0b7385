#include "tools/client/tunnel.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/model/job_spec.h"
#include "tools/client/known_sites.h"

#define MENTION_AFTER_US (2 * SECOND_US)
enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500
};

/* Checks that a worker of a known site signed the handshake, for this job and our key. */
static bool verify_reply(struct client *client, struct arena *arena,
                         const TunnelReply *tunnel_reply, const Handshake *own,
                         const Handshake **out, struct error *error)
{
    struct identity node;
    const Handshake *theirs =
        certificate_verify(arena, tunnel_reply->worker, &node, error) &&
                node.holder->role == ROLE__ROLE_WORKER && !node.holder->invitation &&
                signed_verify(tunnel_reply->handshake, node.holder->key.data, PURPOSE_HANDSHAKE)
            ? codec_unpack(arena, &handshake__descriptor, tunnel_reply->handshake->body)
            : NULL;

    if (!theirs || theirs->job_id != own->job_id || !blob_equal(theirs->owner_key, own->owner_key))
        return FAIL(error, "the answer does not come from the job's node; tell an operator");
    *out = theirs;

    /* A task client opens tunnels from several threads, and they share the known-sites file. */
    static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&file_lock);

    bool is_known = site_is_known(client, node.site, error);

    pthread_mutex_unlock(&file_lock);
    return is_known;
}

struct tunnel_opening {
    struct client *client;
    struct tunnel *tunnel;
    Handshake handshake; /* its job id is 0 until the broker has said which job is meant */
    TunnelRequest tunnel_request;
    bool is_to_mention;
};

/*
 * Sends one tunnel request. Returns true if the job cannot be reached yet, so the caller should
 * retry.
 */
static bool request_tunnel(struct tunnel_opening *opening, struct arena *arena,
                           enum tunnel_result *result, struct error *error)
{
    struct client *client = opening->client;
    struct tunnel_keys keys = tunnel_keys_make();
    Handshake handshake = opening->handshake;
    TunnelRequest tunnel_request = opening->tunnel_request;
    const Handshake *theirs = NULL;

    handshake.owner_key = key_blob(keys.public);
    tunnel_request.handshake =
        handshake.job_id ? signed_make(arena, &client->member.keys, PURPOSE_HANDSHAKE, &handshake)
                         : NULL;

    const Message *reply =
        client_ask(client, arena, MESSAGE_OF(TUNNEL_REQUEST, tunnel_request, &tunnel_request),
                   MESSAGE__BODY_TUNNEL_REPLY, error);
    const TunnelReply *tunnel_reply = reply ? reply->tunnel_reply : NULL;

    *result = TUNNEL_FAILED;
    if (!tunnel_reply ||
        (*tunnel_reply->refusal &&
         !FAIL(error, "the job's node refused the connection: %s", tunnel_reply->refusal)))
        return false;
    if (tunnel_reply->handshake) {
        if (verify_reply(client, arena, tunnel_reply, &handshake, &theirs, error) &&
            (tunnel_start(opening->tunnel, &keys, theirs->worker_key, true) ||
             FAIL(error, "the node sent an invalid key"))) {
            opening->tunnel->is_to_own_network =
                theirs->network == tunnel_network(handshake.owner_key);
            *result = TUNNEL_OPENED;
        } else {
            tunnel_free(opening->tunnel);
        }
        return false;
    }
    if (!job_info_is_whole(tunnel_reply->job) ||
        job_state_is_final(tunnel_reply->job->record->state)) {
        *result = TUNNEL_JOB_ENDED;
        error_set(error, "job %" PRIu64 " has ended",
                  tunnel_reply->job ? tunnel_reply->job->id : tunnel_request.job->id);
        return false;
    }
    if (opening->is_to_mention)
        log_line("waiting for job %" PRIu64 "%s", tunnel_reply->job->id,
                 tunnel_reply->job->unreachable ? ", whose node is unreachable" : " to start");
    opening->is_to_mention = false;
    opening->handshake.job_id = handshake.job_id ? handshake.job_id : tunnel_reply->job->id;
    return true;
}

enum tunnel_result client_open_tunnel(struct client *client, const JobRef *ref,
                                      struct tunnel *tunnel, unsigned options, struct error *error)
{
    struct tunnel_opening opening = {client, tunnel, HANDSHAKE__INIT, TUNNEL_REQUEST__INIT};
    int64_t mention_us =
        options & TUNNEL_MENTIONS_WAITING ? clock_steady_us() + MENTION_AFTER_US : NEVER_US;
    enum tunnel_result result;

    opening.tunnel_request.job = (JobRef *)ref;
    opening.tunnel_request.wants_datagrams = (options & TUNNEL_WANTS_DATAGRAMS) != 0;
    opening.tunnel_request.waits_for_start = (options & TUNNEL_WAITS_FOR_START) != 0;
    opening.handshake.job_id = ref->has_index ? 0 : ref->id;
    opening.handshake.broker_key = client->member.membership->grid->broker_key;
    *tunnel = (struct tunnel){&client->connection, .on_control = tunnel->on_control,
                              .context = tunnel->context};
    client->patient = true;
    for (int ms = FIRST_PAUSE_MS;; ms = MIN(ms + ms / 2, LONGEST_PAUSE_MS)) {
        struct arena arena = {0};
        bool again = request_tunnel(&opening, &arena, &result, error);

        arena_free(&arena);
        if (!again)
            return result;
        if (!client_pause(client, ms)) {
            error_set(error, "interrupted");
            return TUNNEL_FAILED;
        }
        opening.is_to_mention = clock_steady_us() >= mention_us;
        mention_us = opening.is_to_mention ? NEVER_US : mention_us;
    }
}
